ocm_core::main!(ocm_clusterrole::start);
