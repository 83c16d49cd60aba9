#![doc = include_str!("../../docs/admission.md")]

mod builder;
mod generations;
mod known_sessions;
mod layer;
mod slots;
mod union;

pub use self::{
    builder::AdmissionLayerBuilder,
    layer::{AdmissionLayer, AdmissionService},
};
