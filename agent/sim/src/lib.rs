//! Demo, generators and benchmarks for rooivalk. Never shipped to a node.
