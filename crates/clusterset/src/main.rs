ocm_core::main!(ocm_clusterset::start);
