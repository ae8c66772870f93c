//! Keeps the default and global cluster sets, and set and binding status.
