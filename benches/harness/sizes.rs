//! A workload's named sizes, and `--set`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

enum Size {
    Count(usize),
    Widths(Vec<usize>),
}

pub struct Sizes(BTreeMap<String, Size>);

impl Sizes {
    /// Reads `SIZE=VALUE` pairs with spaces between them.
    pub fn new(pairs: &str) -> Result<Self> {
        Ok(Self(pairs.split(' ').map(parse).collect::<Result<_>>()?))
    }

    /// Replaces a size with another of the same kind.
    pub fn set(&mut self, pair: &str) -> Result<()> {
        let (name, size) = parse(pair)?;
        match (self.0.get(&name), &size) {
            (None, _) => {
                let known: Vec<_> = self.0.keys().map(String::as_str).collect();
                bail!("there is no size `{name}`: choose from {}", known.join(", "))
            }
            (Some(Size::Count(_)), Size::Widths(_)) => bail!("`{name}` is one number, not a list"),
            (Some(Size::Widths(_)), Size::Count(_)) => bail!("`{name}` is a list, like [8,16,4]"),
            _ => self.0.insert(name, size),
        };
        Ok(())
    }

    pub fn count(&self, name: &str) -> usize {
        let Size::Count(count) = self.0[name] else { panic!("`{name}` is a list") };
        count
    }

    pub fn widths(&self, name: &str) -> &[usize] {
        let Size::Widths(widths) = &self.0[name] else { panic!("`{name}` is one number") };
        widths
    }
}

fn parse(pair: &str) -> Result<(String, Size)> {
    let (name, value) = pair.split_once('=').context("expected SIZE=VALUE")?;
    let size = match value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(list) => {
            let widths: Vec<_> = list.split(',').map(positive).collect::<Result<_>>()?;
            ensure!(widths.len() >= 2, "a list needs an input width and an output width");
            Size::Widths(widths)
        }
        None => Size::Count(positive(value)?),
    };
    Ok((name.into(), size))
}

fn positive(text: &str) -> Result<usize> {
    let number = text.trim().replace('_', "").parse().ok().filter(|&number| number > 0);
    number.with_context(|| format!("`{text}` is not a positive whole number"))
}
