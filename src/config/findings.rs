//! Everything that is wrong with a config, gathered so that it is reported at once.

use std::fmt::Display;

#[derive(Debug, Default)]
pub struct Findings {
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
    /// Values that came from a variable or a file, each with what the config has in its place.
    concealed: Vec<(String, String)>,
}

impl Findings {
    pub fn fault(&mut self, place: &str, cause_and_remedy: impl Display) {
        let line = self.line(place, cause_and_remedy);
        if !self.faults.contains(&line) {
            self.faults.push(line);
        }
    }

    pub fn warn(&mut self, place: &str, text: impl Display) {
        let line = self.line(place, text);
        if !self.warnings.contains(&line) {
            self.warnings.push(line);
        }
    }

    /// From now on a message that quotes `value` shows `placeholder` instead.
    pub fn conceal(&mut self, value: &str, placeholder: &str) {
        if !value.trim().is_empty() {
            self.concealed.push((format!("`{}`", value.trim()), format!("`{placeholder}`")));
        }
    }

    fn line(&self, place: &str, text: impl Display) -> String {
        let conceal = |text: String, (value, placeholder): &(String, String)| text.replace(value, placeholder);
        format!("{place}: {}", self.concealed.iter().fold(text.to_string(), conceal))
    }
}
