//! Convolution, pooling, message passing and region alignment.

use tracewright::__private::plainly;
use tracewright::prelude::*;
use tracewright::{ErrorKind, RoiAlign};

use crate::expect::*;

/// Checks that `f` is the same eagerly, compiled and under `vmap`, and that its first and second
/// derivatives agree with central differences. Returns its value.
fn checked(f: impl Fn(&Tensor, &Tensor) -> Tensor, x: &Tensor, w: &Tensor) -> Tensor {
    let (at, value) = ((x.clone(), w.clone()), f(x, w));
    assert_same(&vjp(|(x, w)| f(x, w), &at).0, &value);
    let lanes = at.map(|x| Tensor::stack([x.clone(), x * 0.5], 0));
    assert_same(&vmap(&f, (&lanes.0, &lanes.1)).at(1), &f(&(x * 0.5), &(w * 0.5)));

    let loss = |(x, w): &(Tensor, Tensor)| f(x, w).sin().sum();
    let steepness = |at: &(Tensor, Tensor)| grad(loss, at).flatten().square().sum();
    let direction = at.map(|x| sample(x.shape(), 9));
    for g in [&loss as &dyn Fn(&(Tensor, Tensor)) -> Tensor, &steepness] {
        let moved = |step: f64| g(&at.zip_map(&direction, |x, v| x + v * step)).item::<f64>();
        let (gradient, slope) = (grad(g, &at), (moved(1e-6) - moved(-1e-6)) / 2e-6);
        assert_same(&gradient, &plainly(|| grad(g, &at)));
        let along: f64 = (gradient.flatten() * direction.flatten()).sum().item();
        assert!((along - slope).abs() < 1e-5 * (1.0 + slope.abs()), "{along} is not {slope}");
    }
    value
}

#[test]
fn a_convolution_is_the_sum_that_defines_it() {
    let (x, w) = (sample(&[2, 4, 6, 7], 0), sample(&[6, 2, 2, 3], 1));
    let window = Window::new().stride([2, 1]).padding([1, 2]).dilation([1, 2]);
    let y = checked(|x, w| x.conv(w, &window, 2), &x, &w);
    assert_eq!(y.shape(), [2, 6, 4, 7]);
    let (padded, w) = (x.pad(2, [1, 1], 0).pad(3, [2, 2], 0).to_vec::<f64>(), w.to_vec::<f64>());
    for (at, got) in y.to_vec::<f64>().into_iter().enumerate() {
        let (n, o, i, j) = (at / 168, at / 28 % 6, at / 7 % 4, at % 7);
        let term = |k: usize| {
            let (c, a, b) = (o / 3 * 2 + k / 6, k / 3 % 2, k % 3);
            padded[((n * 4 + c) * 8 + 2 * i + a) * 11 + j + 2 * b] * w[o * 12 + k]
        };
        assert!((got - (0..12).map(term).sum::<f64>()).abs() < 1e-12);
    }
}

#[test]
fn a_transposed_convolution_is_the_gradient_of_one() {
    let (y, w) = (sample(&[2, 6, 3, 4], 0), sample(&[6, 2, 2, 3], 1));
    let window = Window::new().stride([3, 2]).padding([0, 1]).dilation([2, 1]);
    let x = checked(|y, w| y.conv_transpose(w, &window, 2, [2, 1]), &y, &w);
    assert_eq!(x.shape(), [2, 4, 11, 8]);
    assert_same(&x, &grad(|x| (x.conv(&w, &window, 2) * &y).sum(), &x));
}

#[test]
fn convolutions_whose_stride_leaves_a_remainder() {
    on_both_paths(|| {
        let (x, w) = (Tensor::ones([1, 1, 5]), Tensor::ones([1, 1, 3]));
        let slope = grad(|x| x.conv(&w, &Window::new().stride(3), 1).sum(), &x);
        assert_values(&slope, &[1.0, 1.0, 1.0, 0.0, 0.0]);
        let x = (Tensor::arange(8) + 1.0).reshape([1, 4, 2]);
        let slope =
            grad(|w| x.conv(w, &Window::new().stride(2), 2).sum(), &Tensor::ones([2, 2, 1]));
        assert_values(&slope, &[1.0, 3.0, 5.0, 7.0]);
    });
    assert_eq!(
        Tensor::ones([0, 2, 4]).conv(&Tensor::ones([3, 2, 2]), &Window::new(), 1).shape(),
        [0, 3, 3]
    );
}

#[test]
fn pools() {
    let line = |values: &[f64]| vector(values).reshape([1, 1, -1]);
    let (ceil, padded) = (Window::new().ceil(), Window::new().stride(1).padding(1));
    assert_values(&grad(|x| x.avg_pool(2, &ceil).sum(), &line(&[1.0, 2.0, 3.0])), &[0.5, 0.5, 1.0]);
    assert_values(&line(&[-1.0, -2.0]).max_pool(2, &padded), &[-1.0, -1.0, -2.0]);
    assert_values(&line(&[2.0, 4.0]).avg_pool(2, &padded), &[1.0, 3.0, 2.0]);
    // A window may not start in the padding at the end.
    assert_eq!(line(&[0.0; 3]).max_pool(2, &ceil.clone().padding(1)).shape(), [1, 1, 2]);
    assert_values(&line(&[1.0, 2.0, 3.0, 5.0, 7.0]).adaptive_avg_pool(3), &[1.5, 10.0 / 3.0, 6.0]);
    assert_values(&line(&[1.0, 2.0, 5.0, 3.0]).adaptive_max_pool(2), &[2.0, 5.0]);

    let (x, w, window) = (sample(&[2, 3, 7, 6], 0), sample(&[], 1), ceil.stride(2).padding([1, 0]));
    assert_eq!(checked(|x, w| (x * w).max_pool(3, &window), &x, &w).shape(), [2, 3, 4, 3]);
    checked(|x, w| (x * w).avg_pool([3, 2], &window), &x, &w);
    checked(|x, w| (x * w).adaptive_avg_pool([3, 2]), &x, &w);
}

#[test]
fn messages_are_combined_at_their_destinations() {
    let x = Tensor::from([[0.0, 2.0, 3.0], [1.0, 4.0, 5.0], [2.0, 6.0, 7.0]]);
    let (from, to) = (Tensor::from([0, 1, 2, 0]), Tensor::from([1, 2, 1, 0]));
    let middles = [
        (Aggregate::Sum, [2.0, 8.0, 10.0]),
        (Aggregate::Mean, [1.0, 4.0, 5.0]),
        (Aggregate::Max, [2.0, 6.0, 7.0]),
        (Aggregate::Min, [0.0, 2.0, 3.0]),
    ];
    for (aggregate, middle) in middles {
        let y =
            checked(|x, w| (x * w).send_recv(&from, &to, aggregate, Some(4)), &x, &vector(&[1.0]));
        assert_values(&y, [[0.0, 2.0, 3.0], middle, [1.0, 4.0, 5.0], [0.0; 3]].as_flattened());
    }
    assert_values(&Tensor::message_counts(&to, 4), &[1.0, 2.0, 1.0, 0.0]);
    let tied =
        grad(|x| x.send_recv(&from, &to, Aggregate::Max, None).sum(), &vector(&[7.0, 1.0, 7.0]));
    assert_values(&tied, &[1.5, 1.0, 0.5]);
    assert_fails(ErrorKind::Index, &["index 2"], || {
        x.send_recv(&from, &to, Aggregate::Sum, Some(2))
    });
}

#[test]
fn regions_are_resampled() {
    let images = Tensor::arange(50).cast(DType::F64).reshape([2, 1, 5, 5]);
    let (boxes, counts) = (Tensor::from([[1.0, 1.0, 3.0, 3.0]; 2]), Tensor::from([1, 1]));
    let first =
        Tensor::arange(4).cast(DType::F64).unsqueeze(1) * 2.5 + vector(&[4.5, 5.0, 5.5, 6.0]);
    for (aligned, shift) in [(true, 0.0), (false, 3.0)] {
        let settings = RoiAlign::new([4, 4]).aligned(aligned);
        let bins = checked(
            |x, w| (x * w).roi_align(&boxes, &counts, &settings),
            &(&images / 50.0),
            &vector(&[1.0]),
        );
        assert_same(
            &(bins * 50.0).squeeze(1),
            &Tensor::stack([&first + shift, &first + shift + 25.0], 0),
        );
    }
    // The mean of a plane over a box is its value at the centre, however it is sampled.
    for ratio in [0, 3] {
        let settings = RoiAlign::new([1, 1]).spatial_scale(0.5).sampling_ratio(ratio);
        let bin = images.roi_align(
            &Tensor::from([[2.0, 1.0, 8.0, 9.0]]),
            &Tensor::from([0, 1]),
            &settings,
        );
        assert_same(&bin.sum(), &vector(&[37.0]).sum());
    }
    assert_fails(ErrorKind::Index, &["add up to 2"], || {
        images.roi_align(&boxes, &Tensor::from([1, 2]), &RoiAlign::new([1, 1]))
    });
}

#[test]
fn windows_that_do_not_fit_are_named() {
    let (x, window) = (Tensor::ones([1, 2, 4]), Window::new());
    assert_fails(ErrorKind::Shape, &["[1, 2, 4]", "[1, 3, 2]"], || {
        x.conv(&Tensor::ones([1, 3, 2]), &window, 1)
    });
    assert_fails(ErrorKind::Shape, &["window of 5"], || {
        x.conv(&Tensor::ones([1, 2, 5]), &window, 1)
    });
    assert_fails(ErrorKind::Shape, &["strides"], || x.max_pool(2, &window.clone().stride(0)));
    assert_fails(ErrorKind::Shape, &["1 spatial axes"], || x.avg_pool([2, 2], &window));
}

#[test]
fn half_types_accumulate_in_f32() {
    for dtype in [DType::F16, DType::BF16] {
        let every_way = |f: &dyn Fn(&Tensor) -> Tensor, shape: &[usize], wanted: f64| {
            let ones = Tensor::ones(shape).cast(dtype);
            for y in [f(&ones), vjp(f, &ones).0, plainly(|| vjp(f, &ones).0)] {
                assert_eq!((y.dtype(), y.item::<f64>()), (dtype, wanted));
            }
        };
        every_way(&|x| x.mean(), &[70_000], 1.0);
        every_way(&|x| x.avg_pool(64, &Window::new()), &[1, 1, 64, 64], 1.0);
        every_way(&|x| x.matmul(x), &[4096], 4096.0);
        every_way(&|x| x.conv(x, &Window::new(), 1), &[1, 2, 2048], 4096.0);
        every_way(&|x| x * 0.25 * 131_072.0 / 131_072.0, &[], 0.25);
        every_way(&|x| x.softmax(0).at(0), &[4096], 1.0 / 4096.0);
        every_way(&|x| grad(|w| (x * w).sum(), &x.at(0)), &[4096], 4096.0);
        every_way(
            &|x| {
                grad(
                    |w| x.at(..1).take(Tensor::zeros([4096]).cast(DType::I64), 0).sum() * w,
                    &x.at(0),
                )
            },
            &[2],
            4096.0,
        );
        let cube =
            |w: &Tensor| fold(w.clone(), scan(0..).take(Tensor::from(2)), |y, _| (y * w, ())).0;
        every_way(&|x| grad(|w| grad(cube, w), x), &[], 6.0);
    }
}

#[test]
fn a_ceil_window_may_be_larger_than_its_input() {
    let (x, window) = (Tensor::from([[[1.0, 4.0]]]), Window::new().stride(2).ceil());
    assert_eq!(x.max_pool(3, &window).to_vec::<f64>(), [4.0]);
    assert_eq!(x.avg_pool(3, &window).to_vec::<f64>(), [2.5]);
    assert!(catch(|| x.max_pool(4, &window)).is_err());
}
