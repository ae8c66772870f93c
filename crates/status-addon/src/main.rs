ocm_core::main!(ocm_status_addon::start);
