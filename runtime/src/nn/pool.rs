//! Pooling layers, for any number of spatial axes. They have no parameters.

use crate::{PerAxis, Tensor, Tree, Window};

macro_rules! sliding {
    ($($(#[$doc:meta])* $Layer:ident $method:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Tree, Clone, Debug)]
        pub struct $Layer {
            size: Vec<usize>,
            window: Window,
        }

        impl $Layer {
            /// A pool whose stride is its `size`.
            pub fn new(size: impl PerAxis) -> Self {
                Self { size: size.per_axis(), window: Window::new() }
            }

            window_setters!(stride, padding, dilation);

            /// See [`Window::ceil`].
            #[must_use]
            pub fn ceil(self) -> Self {
                Self { window: self.window.ceil(), ..self }
            }

            /// Pools the spatial axes of `[batch, channels, spatial..]`.
            #[track_caller]
            pub fn forward(&self, x: &Tensor) -> Tensor {
                x.$method(&self.size[..], &self.window)
            }
        }
    )*};
}

sliding! {
    /// [`Tensor::max_pool`] as a layer.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let pool = MaxPool::new(3).stride(2).padding(1);
    /// assert_eq!(pool.forward(&Tensor::ones([1, 4, 8, 8])).shape(), [1, 4, 4, 4]);
    /// ```
    MaxPool max_pool,
    /// [`Tensor::avg_pool`] as a layer.
    AvgPool avg_pool,
}

macro_rules! adaptive {
    ($($(#[$doc:meta])* $Layer:ident $method:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Tree, Clone, Debug)]
        pub struct $Layer {
            size: Vec<usize>,
        }

        impl $Layer {
            /// A pool whose result has the spatial extents `size`.
            pub fn new(size: impl PerAxis) -> Self {
                Self { size: size.per_axis() }
            }

            /// Pools the spatial axes of `[batch, channels, spatial..]`.
            #[track_caller]
            pub fn forward(&self, x: &Tensor) -> Tensor {
                x.$method(&self.size[..])
            }
        }
    )*};
}

adaptive! {
    /// [`Tensor::adaptive_max_pool`] as a layer.
    AdaptiveMaxPool adaptive_max_pool,
    /// [`Tensor::adaptive_avg_pool`] as a layer.
    AdaptiveAvgPool adaptive_avg_pool,
}
