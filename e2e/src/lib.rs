//! A local hub, a simulated fleet, the demo and the end-to-end tests.
