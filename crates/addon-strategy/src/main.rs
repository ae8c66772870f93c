ocm_core::main!(ocm_addon_strategy::start);
