//! Lists of regular expressions as Debezium matches them: against the whole name, in any letter case.

use fancy_regex::{Expr, Regex};

/// What a compiled pattern takes at least, in bytes.
const LEAST_SIZE: usize = 4 << 10;

/// The memory that is left for compiled patterns, in bytes. A short pattern can take megabytes, so its size is
/// estimated before it is compiled.
#[derive(Clone, Copy, Debug)]
pub struct PatternBudget {
    left: usize,
    megabytes: usize,
}

impl Default for PatternBudget {
    /// The budget of a whole config.
    fn default() -> Self {
        Self::of(512)
    }
}

impl PatternBudget {
    pub fn of(megabytes: usize) -> Self {
        Self { left: megabytes << 20, megabytes }
    }

    /// Takes nothing unless all the patterns fit. Text that is no regular expression costs the least.
    pub fn spend<'a>(&mut self, patterns: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
        let mut left = self.left;
        for pattern in patterns {
            let size = Expr::parse_tree(&anchored(pattern)).map_or(0, |tree| size(&tree.expr));
            left = left.checked_sub(size.saturating_add(LEAST_SIZE)).ok_or_else(|| {
                format!(
                    "the patterns up to `{pattern:.80}` would take more than the limit of {} MB once compiled; \
                     use fewer, write + for a counted repetition, or [a-z0-9_] for \\w",
                    self.megabytes
                )
            })?;
        }
        self.left = left;
        Ok(())
    }
}

/// About how many bytes of automata an expression compiles to.
fn size(expr: &Expr) -> usize {
    let own = match expr {
        Expr::Repeat { child, lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi };
            return size(child).saturating_add(50).saturating_mul(copies.max(1));
        }
        Expr::Delegate { inner, .. } => class_size(inner),
        Expr::Any { .. } => 600,
        Expr::Literal { val, .. } => 100 * val.len(),
        // These cut the pattern into parts that are compiled apart.
        Expr::LookAround(..) | Expr::AtomicGroup(_) | Expr::Backref { .. } | Expr::Conditional { .. } => LEAST_SIZE,
        // Java has none, and each is expanded in place, to any depth.
        Expr::SubroutineCall(_) => usize::MAX,
        _ => 100,
    };
    expr.children_iter().map(size).fold(own, usize::saturating_add)
}

/// A class is large where it takes in much of Unicode.
fn class_size(class: &str) -> usize {
    let pairs = class.chars().zip(class.chars().skip(1));
    let sizes = pairs.map(|pair| match pair {
        ('\\', 'w' | 'W' | 'p' | 'P') | ('-', '\\' | '\u{800}'..) => 60 << 10,
        ('\\', 'd' | 'D') => 6 << 10,
        _ => 50,
    });
    600 + sizes.sum::<usize>()
}

fn anchored(pattern: &str) -> String {
    format!("(?i)^(?:{pattern})$")
}

#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<Regex>);

impl Patterns {
    /// Splits at the commas that are outside brackets and not escaped.
    pub fn parse(list: &str, budget: &mut PatternBudget) -> Result<Self, String> {
        let mut depth = 0_usize;
        let mut escaped = false;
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
        let items: Vec<_> = items.map(str::trim).filter(|item| !item.is_empty()).collect();
        budget.spend(items.iter().copied())?;
        Self::of(items)
    }

    /// The caller must have charged the patterns to a [`PatternBudget`].
    pub fn of<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let compile = |pattern| {
            Regex::new(&anchored(pattern)).map_err(|error| {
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
