//! Patterns that pick leaves by their paths.

/// Whether `pattern` matches `path`, or the path of a subtree that holds it. A `*` stands for any
/// text, dots included, and every other character for itself.
pub(crate) fn matches(pattern: &str, path: &str) -> bool {
    let mut subtrees = path.match_indices('.').map(|(dot, _)| &path[..dot]);
    matches_whole(pattern, path) || subtrees.any(|subtree| matches_whole(pattern, subtree))
}

fn matches_whole(pattern: &str, text: &str) -> bool {
    let Some((starred, last)) = pattern.rsplit_once('*') else { return pattern == text };
    let mut pieces = starred.split('*');
    let first = pieces.next().unwrap_or_default();
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let after = |rest, piece| Some(str::split_once(rest, piece)?.1);
    middle.and_then(|middle| pieces.try_fold(middle, after)).is_some()
}

/// The first few of `paths`, to show someone whose pattern matches none of them.
pub(crate) fn examples<'a>(paths: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 8;
    let mut shown: Vec<_> = paths.take(SHOWN + 1).map(|path| format!("`{path}`")).collect();
    if let Some(rest) = shown.get_mut(SHOWN) {
        *rest = "and more".into();
    }
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_matches_whole_names_and_subtrees() {
        for pattern in ["h.1.norm.bias", "h.1", "h", "*", "*bias", "h.*.norm", "*.1.*", "h*no*m"] {
            assert!(matches(pattern, "h.1.norm.bias"), "{pattern}");
        }
        for pattern in ["", "h.", "bias", "norm", "h.1.no", "*.2.*", "h.1*1", "*bias*bias"] {
            assert!(!matches(pattern, "h.1.norm.bias"), "{pattern}");
        }
        assert!(!matches("h.1", "h.10.bias"));
    }
}
