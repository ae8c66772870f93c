//! Keeps the two ClusterRoles of managed-cluster agents.
