//! Floats as Java 17 prints them: plain from 0.001 up to below 1e7, else as `1.0E7`.

pub fn double(number: f64, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    // Java weighs two digits where one would do, which matters only for the very smallest.
    let shortest = if number.abs().to_bits() == 1 { "4.9e-324" } else { buffer.format(number.abs()) };
    write(number, f64::MANTISSA_DIGITS, shortest, out);
}

pub fn single(number: f32, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let shortest = if number.abs().to_bits() == 1 { "1.4e-45" } else { buffer.format(number.abs()) };
    write(number.into(), f32::MANTISSA_DIGITS, shortest, out);
}

fn write(number: f64, bits: u32, shortest: &str, out: &mut Vec<u8>) {
    if number.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    out.extend(number.is_sign_negative().then_some(b'-'));
    let size = number.abs();
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        out.extend_from_slice(shortest.as_bytes());
    } else if size.is_infinite() {
        out.extend_from_slice(b"Infinity");
    } else if size.fract() == 0.0 && size < i64::MAX as f64 {
        scientific(itoa::Buffer::new().format(rounded(size as u64, bits)), out);
    } else {
        scientific(shortest, out);
    }
}

/// Java prints a whole number's own digits, dropping only those that lie well below the float's precision.
fn rounded(whole: u64, bits: u32) -> u64 {
    let unit = 10_u64.pow((1_u64 << whole.ilog2().saturating_sub(bits + 1)).ilog10());
    (whole + unit / 2) / unit * unit
}

fn scientific(number: &str, out: &mut Vec<u8>) {
    let (mantissa, exponent) = number.split_once('e').unwrap_or((number, "0"));
    let point = mantissa.find('.').unwrap_or(mantissa.len());
    let zeros = mantissa.bytes().filter(u8::is_ascii_digit).take_while(|&digit| digit == b'0').count();
    let mut digits = mantissa.trim_matches(['0', '.']).bytes().filter(u8::is_ascii_digit);
    out.extend([digits.next().unwrap_or(b'0'), b'.', digits.next().unwrap_or(b'0')]);
    out.extend(digits);
    out.push(b'E');
    let exponent = exponent.parse().unwrap_or(0) + point as i64 - zeros as i64 - 1;
    out.extend_from_slice(itoa::Buffer::new().format(exponent).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelt_as_java_spells_them() {
        let doubles = "0.0 -0.0 100.0 0.001 1.0E-4 9.99E-4 1.0E-7 9999999.0 1.0E7 1.23456789E7 1.23456785E7 1.0E10 \
                       12.5 1.2345678901234567E19 1.7976931348623157E308 4.9E-324 NaN Infinity -Infinity";
        for text in doubles.split(' ') {
            let mut out = Vec::new();
            double(text.parse().unwrap(), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), text);
        }
        for text in "0.1 1234567.9 1.6777216E7 1.23456792E8 1.0E10 3.4028235E38 1.4E-45 -1.5E-5".split(' ') {
            let mut out = Vec::new();
            single(text.parse().unwrap(), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), text);
        }
    }
}
