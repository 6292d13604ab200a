//! Ordinary Rust keeps compiling inside a model, and keeps its meaning.

// The point is to write what a tidy program would not.
#![allow(clippy::all)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{Debug, Write};
use std::rc::Rc;

use tracewright::prelude::*;

/// Each line is a test: a function of `n` that gives the same with and without `#[model]`.
macro_rules! unchanged {
    ($($name:ident: |$n:ident| $body:block)*) => {$(
        #[test]
        fn $name() {
            #[model(inline)]
            fn rewritten($n: usize) -> Option<impl Debug> $body

            fn plain($n: usize) -> Option<impl Debug> $body

            for n in 0..7 {
                assert_eq!(format!("{:?}", rewritten(n)), format!("{:?}", plain(n)));
            }
        }
    )*};
}

/// Neither `Clone` nor a tree.
#[derive(Debug, Default)]
struct Token(usize);

/// Writes its number in a log when it is dropped.
struct Noisy<'a>(&'a RefCell<Vec<usize>>, usize);

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().push(self.1);
    }
}

macro_rules! skip_odd {
    ($n:expr) => {
        if $n % 2 == 1 {
            continue;
        }
    };
}

unchanged! {
    moves: |n| {
        let (a, b, mut kept) = (Token(1), Token(2), Vec::new());
        let chosen = if n > 2 { kept.push(a); b } else { kept.push(b); a };
        let (mut spare, pair) = (Token(3), (Token(4), Token(5)));
        if n == 1 { kept.push(spare); spare = pair.0 } else if n == 2 { drop(pair) }
        Some((chosen, kept, spare))
    }

    borrows: |n| {
        let (mut a, mut b) = (vec![Token(1)], vec![Token(2)]);
        let longer = if n % 2 == 0 { &mut a } else { &mut b };
        if n > 3 { longer.push(Token(n)) }
        let first = &a[0];
        let length = if n > 1 { a.len() } else { first.0 };
        let text = if n > 4 { &format!("{n}") } else { "few" };
        Some((first.0, length, text.len(), b))
    }

    deferred_initialisation: |n| {
        let (token, mut pair, late);
        if n > 2 { token = Token(1); pair = (1, 2); pair.0 += 1 } else { token = Token(2); pair = (0, 0) }
        let mut i = 0;
        loop {
            if i >= n { late = i; break }
            i += 2;
        }
        Some((token, pair, late))
    }

    coercions: |n| {
        fn double(x: usize) -> usize { 2 * x }
        fn triple(x: usize) -> usize { 3 * x }
        let (list, array, text) = (vec![1, 2], [3], String::from("ab"));
        let boxed: Box<dyn Debug> = if n > 1 { Box::new(n) } else { Box::new("none") };
        let slice: &[i32] = if n > 2 { &list } else if n > 0 { &array } else { &[] };
        let function = if n > 3 { double } else { triple };
        let closure: &dyn Fn(usize) -> usize = if n > 4 { &double } else { &triple };
        let word = if n > 5 { "c" } else { &text };
        let typed: fn(usize) -> usize = if n > 0 { |x| x + 1 } else { |x| x };
        Some((boxed, slice.len(), function(n), closure(n), word.len(), typed(n)))
    }

    inference: |n| {
        let (mut found, mut done) = (None, Default::default());
        if done { found = Some(0) }
        if n > 2 { found = Some(n); done = true }
        let pick = |first, a, b| if first { Vec::from_iter(a) } else { Vec::from_iter(b) };
        let sum = (0..n).sum();
        let total: usize = if done { std::convert::identity(sum) } else { Default::default() };
        let small = if n > 1 { 200 } else { 100 } + 1u8;
        Some((found, pick(done, 0..n, [9]), total, small, (n > 1 && done) as u8))
    }

    early_exits: |n| {
        if n == 0 { return None }
        let half = if n % 2 == 0 { n.checked_sub(4)? } else { n };
        let checked = if n < 100 { half } else { panic!("too large") };
        let ended = if n < 100 { 1 } else { std::process::abort() };
        let _ = n < 100 || unreachable!();
        let _ = n != 5 || return None;
        Some(checked + ended)
    }

    patterns: |n| {
        let mut stack = Vec::from_iter(0..n);
        let mut total = 0;
        while let Some(top) = stack.pop() && top > 1 {
            if let Some(next) = stack.last() && (*next > 2 || top == 2) { total += next } else if top > 3 { total += 1 }
        }
        Some(match total {
            0 => if n > 0 { None } else { Some(0) }
            t if t > 3 && n < 6 => Some(t),
            _ => None,
        })
    }

    jumps: |n| {
        let (mut i, mut seen, mut token) = (0, Vec::new(), Some(Token(7)));
        let spare = Token(8);
        'outer: while i < n {
            i += 1;
            let mut j = 0;
            while j < i {
                j += 1;
                let step = if j == 2 { continue } else if j == 5 { break 'outer } else { j };
                let Some(rest) = 3usize.checked_sub(step) else {
                    if i % 2 == 0 { break } else { continue 'outer }
                };
                seen.push(rest);
            }
            if i == 4 && n == 4 { token = Some(spare); break }
        }
        let found = 'search: {
            for &x in &seen { if x == 0 { break 'search true } }
            false
        };
        let value = loop { if i > 8 { break i } i += 3 };
        Some((seen, token, found, value))
    }

    jumps_in_macros: |n| {
        let (mut i, mut total) = (0, 0);
        while i < n {
            i += 1;
            if i > 2 { skip_odd!(i); }
            total += i;
        }
        while i > 0 {
            i -= 1;
            if i < 3 { host! { break } }
        }
        Some((i, total))
    }

    closures: |n| {
        let (mut list, mut count, owned) = (vec![Token(1)], 0, (Token(2), Token(3)));
        list.push(Token(n));
        let read = |i: usize| if i < list.len() { list[i].0 } else { list.len() };
        let mut bump = |by: usize| if by > 2 { count += by };
        bump(read(1));
        let part = move || if n > 1 { owned.0.0.pow(2) } else { 0 };
        let lent = &mut list;
        let length = || if n > 2 { lent.len() } else { 0 };
        let before = length();
        let mut set = |i: usize| if i < lent.len() { lent[i] = Token(before); lent.reverse() };
        set(0);
        set(n);
        let length = || if n > 2 { lent.len() } else { lent[0].0 };
        let twice = length() + length() + lent.len();
        Some((count, part(), owned.1, twice))
    }

    other_mutable_variables: |n| {
        let (mut numbers, mut log, mut map) = (0..n, String::new(), HashMap::new());
        let (shared, mut raw) = (Rc::new(RefCell::new(0)), 5);
        let pointer = &raw mut raw;
        while numbers.len() > 2 || log.is_empty() {
            if numbers.next().is_some_and(|x| x > 0 && x < 3) { *shared.borrow_mut() += 1 }
            write!(log, "{n}").ok()?;
            *map.entry(0).or_insert(0) += if pointer.is_null() { 0 } else { 1 };
        }
        Some((log, map, shared, [0; if 1 < 2 { 1 } else { 2 }], const { true && 1 < 2 }))
    }

    items_in_arms: |n| {
        Some(if n > 2 {
            use std::f64::consts::PI;
            const SIZES: [usize; 2] = [3, 4];
            if n > 4 { SIZES[n % 2] } else { PI.floor() as usize + SIZES.len() }
        } else {
            static NAME: &str = "abc";
            NAME.len()
        })
    }

    borrowing_again: |n| {
        let (mut x, mut y) = (Token(1), Token(2));
        let (a, b) = (&mut x, &mut y);
        let chosen: &mut Token = if n > 2 { a } else { b };
        chosen.0 += 10;
        std::mem::swap(a, b);
        let (mut rest, mut cut) = (&mut [1, 2, 3][..], 0);
        while rest.len() > n {
            rest = &mut rest[1..];
            cut += if rest.is_empty() { 0 } else { rest[0] };
        }
        Some((x, y, cut))
    }

    order_of_drops: |n| {
        let log = RefCell::new(Vec::new());
        let mut i = 0;
        while Noisy(&log, i).1 < n && Noisy(&log, 10).1 > 0 {
            let _local = Noisy(&log, 20);
            i += if Noisy(&log, 30).1 > i { Noisy(&log, 40).1 / 20 } else { 1 } + Noisy(&log, 50).1 / 50;
        }
        Some(log.into_inner())
    }
}
