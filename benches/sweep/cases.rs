//! One function for each family of operations and each layer. `peers/sweep.py` has the same ones.

use tracewright::prelude::*;

/// What a case's input is.
#[derive(Clone, Copy)]
pub enum Input {
    Matrix,
    Square,
    /// `[batch, channels, height, width]`.
    Images,
    /// `[batch, length, width]`.
    Sequences,
}

impl Input {
    /// Tiny and aligned, tiny and odd, large and aligned, large and odd.
    pub fn shapes(self) -> [&'static [usize]; 4] {
        match self {
            Self::Matrix => [&[8, 16], &[7, 15], &[1024, 512], &[1021, 509]],
            Self::Square => [&[8, 8], &[7, 7], &[256, 256], &[251, 251]],
            Self::Images => [&[2, 4, 8, 8], &[1, 3, 7, 9], &[16, 32, 32, 32], &[13, 27, 31, 33]],
            Self::Sequences => [&[2, 8, 16], &[1, 7, 9], &[16, 64, 128], &[13, 61, 123]],
        }
    }
}

/// What a case has beside its input.
#[derive(Tree, Clone)]
pub enum Layer {
    None,
    Indices(Tensor),
    Linear(Linear),
    Conv(Conv2d),
    Deconv(ConvTranspose2d),
    BatchNorm(BatchNorm),
    LayerNorm(LayerNorm),
    GroupNorm(GroupNorm),
    Lstm(Lstm),
    Gru(Gru),
    Attention(MultiHeadAttention),
}

pub struct Case {
    pub name: &'static str,
    pub input: Input,
    /// From the input's shape.
    pub layer: fn(&[usize]) -> Layer,
    pub apply: fn(&Layer, &Tensor) -> Tensor,
}

/// Each row is a name, an input, perhaps a layer made from the input's shape, and the function.
macro_rules! cases {
    ($($name:ident $input:ident $([$Layer:ident($held:ident) = |$shape:pat_param| $make:expr])? |$x:ident| $body:expr;)*) => {
        pub const CASES: &[Case] = &[$(Case {
            name: stringify!($name),
            input: Input::$input,
            layer: [$(|$shape: &[usize]| Layer::$Layer($make),)? |_: &[usize]| Layer::None][0],
            apply: |_layer, $x| {
                $(let Layer::$Layer($held) = _layer else { unreachable!("its own layer") };)?
                $body
            },
        }),*];
    };
}

/// For each of `rows`, a number below `bound`, in no order.
fn scattered(rows: usize, bound: usize) -> Tensor {
    Tensor::from(Vec::from_iter((0..rows).map(|row| (row * row * 31 % bound) as i64)))
}

cases! {
    arithmetic Matrix |x| x * x + x * 0.5 - 1.0;
    broadcast Matrix |x| x * x.at(..1) + x.at((.., ..1));
    exp Matrix |x| x.exp();
    ln Matrix |x| (x.abs() + 1.0).ln();
    sqrt Matrix |x| (x.abs() + 1.0).sqrt();
    tanh Matrix |x| x.tanh();
    sin Matrix |x| x.sin();
    atan Matrix |x| x.atan();
    powf Matrix |x| (x.abs() + 1.0).powf(1.7);
    gelu Matrix |x| x.gelu();
    softplus Matrix |x| x.softplus();
    select Matrix |x| x.gt(0.0).select(x, x * 0.1);
    sum Matrix |x| x.sum();
    sum_rows Matrix |x| x.sum_axis(1);
    sum_columns Matrix |x| x.sum_axis(0);
    max_rows Matrix |x| x.max_axis(1);
    variance Matrix |x| x.var_axis(0);
    argmax Matrix |x| x.take_along(x.argmax(1).unsqueeze(1), 1);
    softmax Matrix |x| x.softmax(1);
    cumsum Matrix |x| x.cumsum(1);
    sort Matrix |x| x.sort(1);
    top_k Matrix |x| x.top_k(4, 1).0;
    concat Matrix |x| Tensor::concat([x.at((.., 1..)), x.flip(0)], 1);
    gather Matrix [Indices(rows) = |shape| scattered(2 * shape[0], shape[0])] |x| x.take(rows, 0);
    scatter Matrix [Indices(rows) = |shape| scattered(shape[0], shape[0])] |x| x.zeros_like().add_at(rows, x);
    cross_entropy Matrix [Indices(labels) = |shape| scattered(shape[0], shape[1])] |x| cross_entropy(x, labels);
    dropout Matrix |x| Dropout::new(0.3).forward(x);
    gram Matrix |x| x.t().matmul(x);
    matrix_vector Matrix |x| x.matmul(x.at(0));
    batched_matmul Sequences |x| x.matmul(x.transpose(1, 2));
    cholesky Square |x| (x.matmul(x.t()) + Tensor::eye(x.dim(0)).cast(x.dtype())).cholesky();
    solve Square |x| (x + Tensor::eye(x.dim(0)).cast(x.dtype()) * x.dim(0) as f64).solve(x.at((.., ..4)));
    linear Matrix [Linear(layer) = |shape| Linear::new(shape[1])] |x| layer.forward(x);
    layer_norm Matrix [LayerNorm(layer) = |_| LayerNorm::new()] |x| layer.forward(x);
    batch_norm Images [BatchNorm(layer) = |_| BatchNorm::new()] |x| layer.forward(x);
    group_norm Images [GroupNorm(layer) = |_| GroupNorm::new(1)] |x| layer.forward(x);
    conv Images [Conv(layer) = |shape| Conv2d::new(shape[1], 3).padding(1)] |x| layer.forward(x);
    depthwise_conv Images [Conv(layer) = |shape| Conv2d::new(shape[1], 3).groups(shape[1])] |x| layer.forward(x);
    conv_transpose Images [Deconv(layer) = |shape| ConvTranspose2d::new(shape[1], 2).stride(2)] |x| layer.forward(x);
    max_pool Images |x| x.max_pool(2, &Window::new());
    avg_pool Images |x| x.avg_pool(2, &Window::new());
    lstm Sequences [Lstm(layer) = |shape| Lstm::new(shape[2]).batch_first()] |x| layer.forward(x).0;
    gru Sequences [Gru(layer) = |shape| Gru::new(shape[2]).batch_first()] |x| layer.forward(x).0;
    attention Sequences [Attention(layer) = |shape| MultiHeadAttention::new(4 - shape[2] % 2)] |x| layer.forward(x, &Attend::causal());
}
