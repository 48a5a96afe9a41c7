//! The user name and password in a `sasl.jaas.config`.

use std::iter::Peekable;
use std::str::Chars;

/// Reads `Module flag name="value" ... ;`. A fault never quotes the text, which holds a password.
pub fn credentials(text: &str) -> Result<(String, String), &'static str> {
    const MALFORMED: &str =
        "cannot be read; write it as `...PlainLoginModule required username=\"NAME\" password=\"PASSWORD\";`";
    let mut input = text.chars().peekable();
    let module = token(&mut input).ok_or(MALFORMED)?;
    if !module.ends_with("PlainLoginModule") && !module.ends_with("ScramLoginModule") {
        return Err("names a login module that is not supported; use PlainLoginModule or ScramLoginModule");
    }
    token(&mut input).ok_or(MALFORMED)?;
    let mut username = None;
    let mut password = None;
    while !matches!(peek(&mut input), None | Some(';')) {
        let name = token(&mut input).ok_or(MALFORMED)?;
        peek(&mut input);
        input.next_if_eq(&'=').ok_or(MALFORMED)?;
        let value = token(&mut input).ok_or(MALFORMED)?;
        match name.as_str() {
            "username" => username = Some(value),
            "password" => password = Some(value),
            "tokenauth" if value.eq_ignore_ascii_case("true") => {
                return Err("asks for a delegation token, which is not supported; use a SCRAM user");
            }
            _ => {}
        }
    }
    username.zip(password).ok_or(MALFORMED)
}

/// The next character that is not a space.
fn peek(input: &mut Peekable<Chars<'_>>) -> Option<char> {
    while input.next_if(|character| character.is_whitespace()).is_some() {}
    input.peek().copied()
}

fn token(input: &mut Peekable<Chars<'_>>) -> Option<String> {
    peek(input)?;
    let Some(quote) = input.next_if(|character| matches!(character, '"' | '\'')) else {
        let in_word = |character: &char| !character.is_whitespace() && !matches!(character, '=' | ';');
        return Some(std::iter::from_fn(|| input.next_if(in_word)).collect()).filter(|word: &String| !word.is_empty());
    };
    let mut text = String::new();
    loop {
        text.push(match input.next()? {
            character if character == quote => return Some(text),
            '\\' => match input.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            character => character,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::credentials;

    #[test]
    fn quotes_escapes_and_line_breaks_are_read_as_java_reads_them() {
        for (options, password) in [
            (r#"username="app" password="a b;c=d";"#, "a b;c=d"),
            ("\n  password = 'it\"s'\n  username = app ;", "it\"s"),
            (r#"username="app" password="q\"\\z" serviceName=kafka"#, "q\"\\z"),
        ] {
            let text = format!("org.apache.kafka.common.security.scram.ScramLoginModule required {options}");
            assert_eq!(credentials(&text), Ok(("app".into(), password.into())), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_used_is_refused() {
        for text in [
            "",
            "PlainLoginModule required username=\"app\";",
            "PlainLoginModule required username=\"app\" password=\"open",
            "PlainLoginModule required username \"app\" password=\"x\";",
            "ScramLoginModule required username=a password=b tokenauth=true;",
            "com.sun.security.auth.module.Krb5LoginModule required username=a password=b;",
        ] {
            assert!(credentials(text).is_err(), "{text}");
        }
    }
}
