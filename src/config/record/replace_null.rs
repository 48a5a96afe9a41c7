//! `replace.null.with.default`, which converters and transforms share.

use crate::config::Options;

/// Whether a null is shown as its schema's default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ReplaceNull {
    Always,
    #[default]
    Never,
    /// With the option unset: a column's NULL stays, and `source.snapshot` still reads `false`.
    WhereImplied,
}

impl ReplaceNull {
    pub(super) fn read(options: &mut Options, prefix: &str) -> Self {
        let name = format!("{prefix}replace.null.with.default");
        let doc = "Shows a column's default in place of its NULL, as Debezium does.";
        let replaces = options.flag(&name, false, doc);
        Self::given(options.peek(&name).map(|_| replaces))
    }

    pub(super) fn given(replaces: Option<bool>) -> Self {
        replaces.map_or(Self::WhereImplied, |replaces| if replaces { Self::Always } else { Self::Never })
    }
}
