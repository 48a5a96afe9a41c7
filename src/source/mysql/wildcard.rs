//! The patterns of `LIKE`, as grants and replication filters have them.

/// `%` stands for any text, `_` for one character, and a backslash makes either stand for itself.
pub fn is_like(text: &str, pattern: &str) -> bool {
    let text: Vec<_> = text.chars().collect();
    // Whether the pattern so far matches the text's first characters, by their count.
    let mut matches: Vec<_> = (0..=text.len()).map(|count| count == 0).collect();
    let mut pattern = pattern.chars();
    while let Some(symbol) = pattern.next() {
        if symbol == '%' {
            let first = matches.iter().position(|&matched| matched).unwrap_or(matches.len());
            matches[first..].fill(true);
            continue;
        }
        let literal = if symbol == '\\' { pattern.next().unwrap_or(symbol) } else { symbol };
        let longer =
            text.iter().zip(&matches).map(|(&letter, &matched)| matched && (symbol == '_' || letter == literal));
        matches = [false].into_iter().chain(longer).collect();
    }
    matches.last() == Some(&true)
}
