//! The conventions of `Tensor`: element types, creation, indexing, printing and errors.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::assert_fails;

fn of(dtype: DType) -> Tensor {
    Tensor::ones([2]).cast(dtype)
}

#[test]
fn element_types_combine_by_kind_and_then_by_width() {
    use DType::*;
    for (a, b, joint) in
        [(Bool, U8, U8), (U8, I32, I32), (I32, I64, I64), (I64, F32, F32), (Bool, F64, F64)]
    {
        assert_eq!([(of(a) * of(b)).dtype(), (of(b) * of(a)).dtype()], [joint; 2]);
        assert_eq!(Tensor::concat([of(a), of(b)], 0).dtype(), joint);
        assert_eq!(of(a).matmul(of(b)).dtype(), joint);
    }
    assert_eq!([of(U8).sum(), of(Bool).sum(), of(I32).prod()].map(|x| x.dtype()), [I64; 3]);
    assert_eq!([of(I64).exp(), of(Bool).mean(), of(I32).powf(3)].map(|x| x.dtype()), [F32; 3]);
}

#[test]
fn numbers_take_the_type_of_what_they_meet() {
    use DType::*;
    assert_eq!(
        [of(F32) * 0.1, of(I64) * 0.5, of(Bool).select(1.0, 0)].map(|x| x.dtype()),
        [F32; 3]
    );
    assert_eq!([of(U8) + 1, 1 + of(I32), of(Bool) * 2].map(|x| x.dtype()), [U8, I32, I64]);
    let third = (Tensor::from(1) / 9.0).sqrt();
    assert_eq!((of(F64) * &third).to_vec::<f64>(), [(1.0_f64 / 9.0).sqrt(); 2]);
    assert_eq!((of(F32) * &third).dtype(), F32);
    // A count times a number is still free to be either float type.
    let scaled = of(Bool).sum() * 0.1;
    assert_eq!((of(F64) * &scaled).to_vec::<f64>(), [0.2; 2]);
    assert_eq!((of(F32) * &scaled).dtype(), F32);
}

#[test]
fn compound_assignment_leaves_clones_alone() {
    let original = Tensor::from([6, 9]);
    let mut x = original.clone();
    x += &original;
    x -= 2;
    x *= 3_usize;
    x /= Tensor::from(2);
    x %= 16;
    x ^= 1;
    assert_eq!((x.to_vec::<i32>(), original.to_vec::<i32>()), (vec![14, 9], vec![6, 9]));
}

#[test]
fn constructors_give_their_values() {
    assert_eq!(Tensor::eye(2).to_vec::<f32>(), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(Tensor::linspace(1, -1, 5).to_vec::<f32>(), [1.0, 0.5, 0.0, -0.5, -1.0]);
    assert_eq!(Tensor::linspace(3, 9, 1).to_vec::<f32>(), [3.0]);
    let exact = Tensor::from(0.1).cast(DType::F64);
    assert_eq!(Tensor::linspace(&exact, 0.7, 2).to_vec::<f64>(), [0.1, 0.7]);
    assert_eq!(Tensor::full([2], exact).to_vec::<f64>(), [0.1; 2]);
    assert_eq!(of(DType::F64).full_like(0.1).to_vec::<f64>(), [0.1; 2]);
    assert_eq!(of(DType::Bool).zeros_like().to_vec::<bool>(), [false; 2]);
    assert_eq!(Tensor::from(vec![[[1_u8], [2]]; 3]).shape(), [3, 2, 1]);
}

#[test]
fn random_draws_have_their_distributions_and_follow_the_seed() {
    for dtype in [DType::F32, DType::F64] {
        seed(1);
        let like = Tensor::zeros([200, 200]).cast(dtype);
        let (uniform, normal) = (like.rand_like(), like.randn_like());
        assert!((uniform.ge(0) & uniform.lt(1)).all().item::<bool>());
        // Each bound is four standard errors.
        let near = |x: Tensor, mean: f64, bound: f64| (x.mean().item::<f64>() - mean).abs() < bound;
        assert!(near(uniform.clone(), 0.5, 0.006) && near(uniform.lt(0.1), 0.1, 0.006));
        assert!(near(normal.clone(), 0.0, 0.02) && near(normal.square(), 1.0, 0.03));
        assert!(near(normal.abs().gt(1.96), 0.05, 0.0044));
        assert!(near(normal.at(1..) * normal.at(..-1), 0.0, 0.02));
        seed(1);
        assert!(like.rand_like().equal(&uniform).all().item::<bool>());
        assert!(like.rand_like().not_equal(&uniform).any().item::<bool>());
    }
}

#[test]
fn index_tensors_put_their_axes_in_place_unless_a_range_parts_them() {
    let x = Tensor::arange(24).reshape([2, 3, 4]);
    let (i, j) = (Tensor::from([1, 0]), Tensor::from([3_u8, 1]));
    let read = |x: Tensor| (x.shape().to_vec(), x.to_vec::<i64>());
    assert_eq!(read(x.at((.., &i, &j))), (vec![2, 2], vec![7, 1, 19, 13]));
    assert_eq!(read(x.at((&i, .., &j))), (vec![2, 3], vec![15, 19, 23, 1, 5, 9]));
    assert_eq!(read(x.at((&i, -1, &j))), (vec![2], vec![23, 9]));
    assert_eq!(read(x.at((1, 1..=2, j.unsqueeze(0)))), (vec![2, 1, 2], vec![19, 17, 23, 21]));
    let values = -Tensor::from([[1, 2], [3, 4]]);
    let updated = x.set_at((&i, 1.., &j), &values);
    assert_eq!(read(updated.at((&i, 1.., &j))), read(values));
    assert_eq!(updated.not_equal(&x).sum().item::<i64>(), 4);
}

#[test]
fn tensors_print_as_nested_rows() {
    assert_eq!(
        Tensor::from([[1.0_f32, 0.1], [-2.0, 3.5]]).to_string(),
        "[[1.0, 0.1],\n [-2.0, 3.5]]"
    );
    assert_eq!(format!("{:.2}", Tensor::from(1.0) / 3), "0.33");
    assert_eq!(format!("{:?}", Tensor::from([true, false])), "bool[2] [true, false]");
    assert_eq!(Tensor::arange(2000).to_string(), "[0, 1, 2, ..., 1997, 1998, 1999]");
    assert_eq!(Tensor::zeros([3, 0]).to_string(), "[]");
}

/// Checks that `f` fails on an f32 `[2, 3]`, eagerly and compiled, and blames the caller's line.
#[track_caller]
fn fails(kind: ErrorKind, message: &str, f: impl Fn(&Tensor) -> Tensor) {
    let (x, caller) = (Tensor::ones([2, 3]), std::panic::Location::caller());
    for outcome in [catch(|| f(&x)), catch(|| vjp(&f, &x).0)] {
        let error = outcome.expect_err(message);
        assert!(error.message().contains(message) && error.kind() == kind, "{error:?}");
        let place = error.location().map(|place| (place.file(), place.line()));
        assert_eq!(place, Some((caller.file(), caller.line())), "{error:?}");
    }
}

#[test]
#[rustfmt::skip]
fn shape_errors_name_the_operation_the_shapes_and_the_line() {
    use ErrorKind::Shape;
    let (four, ints) = (Tensor::ones([4]), Tensor::arange(4));
    let layer = Linear { weight: Tensor::ones([5, 4]).into(), ..Linear::new(5) };
    fails(Shape, "`add` cannot broadcast f32[2, 3] with f32[4]", |x| x + &four);
    fails(Shape, "`gt` cannot broadcast f32[2, 3] with f32[4]", |x| x.gt(&four));
    fails(Shape, "`logaddexp` cannot broadcast f32[2, 3] with f32[4]", |x| x.logaddexp(&four));
    fails(Shape, "`select` cannot broadcast bool[2, 3] with f32[4]", |x| x.gt(0).select(&four, 0));
    fails(Shape, "`matmul` cannot multiply f32[2, 3] by f32[2, 3]", |x| x.matmul(x));
    fails(Shape, "leading axes do not broadcast", |x| x.unsqueeze(1).matmul(Tensor::ones([4, 3, 1])));
    fails(Shape, "parameter of f32[5, 4], but its input calls for the shape [5, 3]", |x| layer.forward(x));
    fails(Shape, "`reshape` cannot arrange the 6 elements of f32[2, 3] as [4, -1]", |x| x.reshape([4, -1]));
    fails(Shape, "as [-1, -1]", |x| x.reshape([-1, -1]));
    fails(Shape, "`sum_axis`: axis -3 is out of range for f32[2, 3]", |x| x.sum_axis(-3));
    fails(Shape, "`softmax`: axis 2 is out of range", |x| x.softmax(2));
    fails(Shape, "`mean_axis`: [1, -1] names axis 1 of f32[2, 3] twice", |x| x.mean_axis([1, -1]));
    fails(Shape, "`argmax` has no value for an empty axis of f32[0, 3]", |x| x.at(..0).argmax(0));
    fails(Shape, "`squeeze` needs extent 1 on axis 0", |x| x.squeeze(0));
    fails(Shape, "`permute` needs every axis of f32[2, 3]", |x| x.permute([1]));
    fails(Shape, "`t` needs two axes", |_| four.t());
    fails(Shape, "but got f32[2, 3] and f32[4]", |x| Tensor::concat([x, &four], 0));
    fails(Shape, "`stack` needs equal shapes, but got f32[2, 3] and f32[4]", |x| Tensor::stack([x, &four], 0));
    fails(Shape, "`stack` needs at least one tensor", |_| Tensor::stack(Vec::<Tensor>::new(), 0));
    fails(Shape, "cannot cut axis 1 of f32[2, 3] into 2", |x| x.split_even::<2>(1)[0].clone());
    fails(Shape, "`at` got 3 indices for f32[2, 3]", |x| x.at((0, 0, 0)));
    fails(Shape, "`set_at` cannot broadcast f32[4] to [3]", |x| x.set_at(0, &four));
    fails(Shape, "`take_along` needs indices that match f32[2, 3]", |x| x.take_along(&ints, 0));
    fails(Shape, "needs 4 values for the shape [2, 2], but got 1", |_| Tensor::from_vec(vec![1], [2, 2]));
    fails(Shape, "`item` needs one element, but got f32[2, 3]", |x| x.item::<f64>().into());
    fails(Shape, "but got f32[4, 1] and f32[4]", |_| mse_loss(&four.unsqueeze(1), &four));
    fails(Shape, "but got f32[2, 3] and i64[4]", |x| cross_entropy(x, &ints));
}

#[test]
#[rustfmt::skip]
fn element_type_errors_say_what_to_write() {
    let kind = ErrorKind::DType;
    fails(kind, "`mul` cannot mix f32[2, 3] and f64[]; convert one with `cast`", |x| x * x.sum().cast(DType::F64));
    fails(kind, "`matmul` cannot mix", |x| x.matmul(x.t().cast(DType::F64)));
    fails(kind, "`add`: 256 does not fit in u8", |x| x.cast(DType::U8) + 256);
    fails(kind, "`add` takes numbers, not bool", |x| x.gt(0) + x.gt(1));
    fails(kind, "`and` takes bools or integers, not f32", |x| x & x);
    fails(kind, "`select` needs a bool mask", |x| x.select(1, 0));
    fails(kind, "to pick by a mask, use `select`", |x| x.at(x.gt(0)));
    fails(kind, "`set_at` cannot put f64[] in i64[3]", |_| Tensor::arange(3).set_at(0, 0.5));
    fails(kind, "`rand_like` takes floats", |x| x.gt(0).rand_like());
    fails(kind, "integer labels", |x| cross_entropy(x, &x.at((.., 0))));
}

#[test]
#[rustfmt::skip]
fn faults_in_values_are_errors_at_their_line() {
    use ErrorKind::{Arithmetic, Index, Limit};
    let one = |x: &Tensor| x.at((0, 0)).cast(DType::I64);
    fails(Index, "`at`: index -3 is out of range for axis 0 of [2, 3]", |x| x.at(-3));
    fails(Index, "`at`: 1..4 is out of range for axis 1 of [2, 3]", |x| x.at((.., 1..4)));
    fails(Index, "index 3 is out of range for axis 1 of [2, 3]", |x| x.at((.., one(x) + 2)));
    fails(Index, "index -1 is out of range", |x| x.take(-one(x), 0));
    fails(Index, "index 3 is out of range", |x| x.at((one(x) - 1, one(x) + 2)));
    fails(Index, "`add_at`: index 2 is out of range for axis 0 of [2, 3]", |x| x.add_at(one(x) + 1, 1));
    fails(Index, "index 3 is out of range", |x| cross_entropy(x, &Tensor::from([0, 3])));
    fails(Arithmetic, "integer division by zero", |x| one(x) / (one(x) - 1));
    fails(Arithmetic, "integer division by zero", |_| Tensor::from(1) % 0);
    fails(Arithmetic, "`clamp` needs min <= max, but got 1 and 0", |x| x.clamp(1, 0));
    fails(Limit, "is too large", |_| Tensor::zeros([usize::MAX, 2]));
    fails(Limit, "is too large", |_| Tensor::randn([1 << 40, 1 << 40]));
    fails(Limit, "is too large", |x| x.reshape([1_usize << 63, 2]));
}

#[test]
fn a_size_past_memory_is_an_error() {
    let (x, huge) = (Tensor::ones([2]), |x: &Tensor| x.broadcast_to([1 << 46, 2]).exp());
    assert_fails(ErrorKind::Limit, &["cannot allocate"], || huge(&x));
    assert_fails(ErrorKind::Limit, &["cannot allocate"], || vjp(huge, &x).0);
}
