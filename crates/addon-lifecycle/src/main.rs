ocm_core::main!(ocm_addon_lifecycle::start);
