//! API types, caches, queues and the runtime that every controller shares.
