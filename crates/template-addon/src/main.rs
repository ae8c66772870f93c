ocm_core::main!(ocm_template_addon::start);
