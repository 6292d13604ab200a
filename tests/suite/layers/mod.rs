//! Layers, and the parameters, states and modes that they are made of.

mod definitions;
mod parameters;
mod pytorch;
mod resnet;
mod state;
mod unused;
