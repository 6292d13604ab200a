//! A graph as something to change and to keep: rewired, resized, and written out as plain data.

mod document;
mod draft;
mod scaling;

pub use document::Document;
pub use draft::Draft;
pub use scaling::Scaling;
