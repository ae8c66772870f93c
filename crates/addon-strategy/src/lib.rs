//! Turns KubeSphere Addons into their operators' resources.
