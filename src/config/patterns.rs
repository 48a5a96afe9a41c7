//! Lists of regular expressions as Debezium matches them: against the whole name, in any letter case.

use fancy_regex::Regex;

#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<Regex>);

impl Patterns {
    /// Splits at the commas that are outside brackets and not escaped.
    pub fn parse(list: &str) -> Result<Self, String> {
        let (mut depth, mut escaped) = (0_usize, false);
        let items = list.split(|character| {
            let was_escaped = std::mem::take(&mut escaped);
            match character {
                _ if was_escaped => {}
                '\\' => escaped = true,
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth = depth.saturating_sub(1),
                ',' => return depth == 0,
                _ => {}
            }
            false
        });
        Self::of(items.map(str::trim).filter(|item| !item.is_empty()))
    }

    pub fn of<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let compile = |pattern| {
            Regex::new(&format!("(?i)^(?:{pattern})$")).map_err(|error| {
                format!(
                    "`{pattern}` is not a regular expression ({error}); correct it, or escape its special characters"
                )
            })
        };
        patterns.into_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The index of the first pattern that matches.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|pattern| pattern.is_match(name).unwrap_or(false))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.position(name).is_some()
    }
}
