//! The binary, with no cluster.

mod causes;
mod commands;
mod diagnose;
mod docs;
mod dumps;
mod history;
mod import;
mod kubeconfig;
mod policy;
mod released_names;
mod settings;
mod stored_formats;
