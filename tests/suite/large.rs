//! Tensors large enough for the tuned kernels outside a model, against the plain lowering.

use tracewright::__private::plainly;
use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

fn mixture(x: &Tensor) -> Vec<Tensor> {
    let (rows, images) = (Tensor::arange(300).square() % 150, x.reshape([2, 5, 45, 44]));
    let kernels = x.at((..5, ..9)).reshape([5, 1, 3, 3]);
    vec![
        (x * x.at(..1) + x.at((.., ..1))).sin(),
        (x * 1e12).cos(),
        x.flip(0).gt(x).select(x.atan(), 2),
        x.sum_axis(0),
        x.argmin(1),
        x.sort(1).cumsum(0),
        x.add_at(&rows, x.take(&rows, 0)),
        images.conv(&kernels, &Window::new(), 5),
        images.max_pool(2, &Window::new()),
    ]
}

#[model]
fn compiled(x: &Tensor) -> Vec<Tensor> {
    mixture(x)
}

#[test]
fn every_layout_gives_the_plain_results() {
    let layouts = [
        sample(&[150, 132], 0),
        sample(&[132, 150], 1).t(),
        sample(&[160, 140], 2).flip(1).at((3..153, 1..133)),
        sample(&[1, 132], 3).broadcast_to([150, 132]),
    ];
    for x in &layouts {
        let expected = plainly(|| compiled(x));
        assert_same(&mixture(x), &expected);
        assert_same(&compiled(x), &expected);
    }
}

#[test]
fn faults_are_still_errors() {
    let n = Tensor::arange(20_000);
    assert_fails(ErrorKind::Index, &["20000"], || n.take(&n + 1, 0));
    assert_fails(ErrorKind::Arithmetic, &["zero"], || &n % &n);
}

#[test]
fn a_depthwise_convolution_is_one_convolution_for_each_channel() {
    let window = Window::new().stride(2).padding(1).dilation(2);
    for (shape, kernel) in [(&[2, 3, 9][..], &[3, 1, 3][..]), (&[1, 3, 6, 7, 5], &[3, 1, 2, 3, 2])]
    {
        let both = (sample(shape, 0), sample(kernel, 1));
        let together = |(x, w): &(Tensor, Tensor)| x.conv(w, &window, 3).sin().sum();
        let apart = |(x, w): &(Tensor, Tensor)| {
            let one = |c: usize| x.at((.., c..c + 1)).conv(&w.at(c..c + 1), &window, 1);
            Tensor::concat((0..3).map(one), 1).sin().sum()
        };
        assert_same(&value_and_grad(together, &both), &value_and_grad(apart, &both));
    }
}
