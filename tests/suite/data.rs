//! Mini-batches and padding.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

#[test]
fn an_epoch_has_each_example_once_with_its_label() {
    let data = (Tensor::arange(50), Tensor::arange(100).reshape([50, 2]).cast(DType::U8));
    let order = |batches: &Batches<(Tensor, Tensor)>, epoch| {
        let ids = batches.epoch(epoch).map(|(ids, rows)| {
            assert_same(&(&ids * 2), &rows.at((.., 0)));
            ids
        });
        Tensor::concat(ids, 0).to_vec::<i64>()
    };
    let plain = Batches::new(data, 8);
    let (all, shuffled) = (Vec::from_iter(0..50), plain.clone().shuffle(1));
    assert_eq!((plain.per_epoch(), order(&plain, 3)), (7, all.clone()));

    let mut first = order(&shuffled, 0);
    assert_eq!(first, order(&shuffled, 0));
    assert!(![&all, &order(&shuffled, 1), &order(&plain.shuffle(2), 0)].contains(&&first));
    assert_eq!(order(&shuffled.drop_last(), 0), first[..48]);
    first.sort_unstable();
    assert_eq!(first, all);
}

#[test]
fn sequences_are_padded_at_their_ends() {
    let sequences = [Tensor::from([[1.0, 2.0]]), sample(&[0, 2], 0)];
    let (padded, lengths) = pad_sequences(&sequences, -1.0, Some(2));
    assert_same(&padded, &Tensor::from([[[1.0, 2.0], [-1.0; 2]], [[-1.0; 2]; 2]]));
    assert_values(&lengths, &[1.0, 0.0]);
}

#[test]
fn bad_data_is_refused() {
    let (shape, ones) = (ErrorKind::Shape, |shape: &[usize]| Tensor::ones(shape));
    let uneven = (ones(&[3]), ones(&[4]));
    assert_fails(shape, &["f32[3] at `0` and f32[4] at `1`"], || Batches::new(uneven, 2));
    assert_fails(shape, &["rows"], || Batches::new(ones(&[]), 2));
    assert_fails(shape, &["at least one"], || Batches::new(ones(&[3]), 0));
    assert_fails(shape, &["3 steps"], || pad_sequences([ones(&[3])], 0, Some(2)));
    assert_fails(shape, &["number 1"], || pad_sequences([ones(&[3]), ones(&[3, 1])], 0, None));
    assert_fails(shape, &["at least one"], || pad_sequences(Vec::<Tensor>::new(), 0, None));
}
