//! Kubernetes quantities, such as `500m` and `1.5Gi`.

use serde_json::Value;

/// The amount in billionths, rounded away from zero as Kubernetes does. `None` if the value is not
/// a quantity, or is too large to matter.
pub fn nanos(quantity: &Value) -> Option<i128> {
    match quantity {
        Value::String(text) => parse(text.trim()),
        Value::Number(number) => parse(&number.to_string()),
        _ => None,
    }
}

fn parse(text: &str) -> Option<i128> {
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(digits.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mantissa = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0_u128, |sum, digit| {
            sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
        })?;
    let (twos, tens) = exponents(suffix)?;
    let scaled = mantissa.checked_mul(1 << twos)?;
    let tens = i32::from(tens) + 9 - i32::from(u8::try_from(fraction.len()).ok()?);
    let power = 10_u128.checked_pow(tens.unsigned_abs())?;
    let nanos = if tens < 0 {
        scaled.div_ceil(power)
    } else {
        scaled.checked_mul(power)?
    };
    Some(sign * i128::try_from(nanos).ok()?)
}

/// The powers of two and of ten that a suffix stands for.
fn exponents(suffix: &str) -> Option<(u32, i8)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((_, twos)) = BINARY.iter().zip(0..).find(|(name, _)| **name == suffix) {
        Some((twos * 10, 0))
    } else if let Some((_, tens)) = DECIMAL.iter().zip(-3..).find(|(name, _)| **name == suffix) {
        Some((0, tens * 3))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, nanos) in [
            ("0", 0),
            ("500m", 500_000_000),
            (".5", 500_000_000),
            ("+2.", 2_000_000_000),
            ("-1k", -1_000_000_000_000),
            ("1.5Ki", 1_536_000_000_000),
            ("12e-3", 12_000_000),
            ("1E", 10_i128.pow(27)),
            ("1E2", 100_000_000_000),
            ("0.1n", 1),
        ] {
            assert_eq!(parse(text), Some(nanos), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", ".", "m", "1.2.3", "1K", "1 Gi", "1e", "1e99", "1é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
