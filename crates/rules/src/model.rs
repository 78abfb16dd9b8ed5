//! Value types. Each is validated when it is constructed.

pub mod address;
pub mod admission_record;
pub mod csr;
pub mod egress_ip;
pub mod index;
pub mod lookup;
pub mod name;
pub mod node;
pub mod platform;
pub mod resource;
