//! A regular expression with a replacement in Java's syntax, as the topic routers take them.

use fancy_regex::Regex;

use crate::config::Options;

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Character(char),
    Group(usize),
}

#[derive(Clone, Debug)]
pub struct Rewrite {
    whole: Regex,
    first: Regex,
    replacement: Vec<Piece>,
}

impl Rewrite {
    /// `None` after a fault in the option `name`.
    pub(super) fn compile(options: &mut Options, name: &str, pattern: &str, replacement: &str) -> Option<Self> {
        // It is compiled twice.
        let affordable = options.pattern_budget.spend([pattern; 2]);
        affordable.and_then(|()| Self::new(pattern, replacement)).map_err(|fault| options.fault(name, fault)).ok()
    }

    fn new(pattern: &str, replacement: &str) -> Result<Self, String> {
        let compile = |source: &str| {
            Regex::new(source).map_err(|error| format!("`{pattern}` is not a regular expression ({error}); correct it"))
        };
        let first = compile(pattern)?;
        let pieces = parse(replacement, &first).ok_or_else(|| {
            format!("the replacement `{replacement}` names a group that `{pattern}` lacks; use $1 or ${{name}} for one it has")
        })?;
        Ok(Self { whole: compile(&format!("^(?:{pattern})$"))?, first, replacement: pieces })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.whole.is_match(text).unwrap_or(false)
    }

    /// `None` unless the whole text matches. What is replaced is then the first match, which may be shorter.
    pub fn apply(&self, text: &str) -> Option<String> {
        let groups = self.first.captures(text).ok().flatten().filter(|_| self.matches(text))?;
        let found = groups.get(0)?;
        let mut result = text[..found.start()].to_owned();
        for piece in &self.replacement {
            match *piece {
                Piece::Character(character) => result.push(character),
                Piece::Group(index) => result.push_str(groups.get(index).map_or("", |group| group.as_str())),
            }
        }
        Some(result + &text[found.end()..])
    }
}

fn parse(replacement: &str, regex: &Regex) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut rest = replacement.chars().peekable();
    while let Some(character) = rest.next() {
        pieces.push(match character {
            '\\' => Piece::Character(rest.next()?),
            '$' if rest.next_if_eq(&'{').is_some() => {
                let name: String = rest.by_ref().take_while(|&character| character != '}').collect();
                Piece::Group(regex.capture_names().position(|known| known == Some(&name))?)
            }
            '$' => {
                // Further digits count for as long as there is such a group: `$12` may be `$1` and a 2.
                let longer = |index: usize, digit: &char| {
                    Some(index * 10 + digit.to_digit(10)? as usize).filter(|&index| index < regex.captures_len())
                };
                let mut index = longer(0, &rest.next()?)?;
                while let Some(next) = rest.peek().and_then(|digit| longer(index, digit)) {
                    index = next;
                    rest.next();
                }
                Piece::Group(index)
            }
            _ => Piece::Character(character),
        });
    }
    Some(pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_as_java_does() {
        let apply = |pattern, replacement, text| Rewrite::new(pattern, replacement).unwrap().apply(text);
        assert_eq!(apply(r"(\w+)\.(\w+)", "$2_$1_json", "a.b").unwrap(), "b_a_json");
        assert_eq!(apply("(?<all>.*)", r"${all}\$$12", "a").unwrap(), "a$a2");
        assert_eq!(apply("a(.*?)", "x", "abc").unwrap(), "xbc");
        assert_eq!(apply("a", "x", "ab"), None);
        assert_eq!(apply("a", "x", "A"), None);
    }

    #[test]
    fn a_missing_group_is_refused() {
        for replacement in ["$2", "${name}", "$", "$x"] {
            assert!(Rewrite::new("(a)", replacement).unwrap_err().contains("names a group"));
        }
    }
}
