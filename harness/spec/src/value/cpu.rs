//! Amounts of CPU, written as in Kubernetes.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use std::{borrow::Cow, str::FromStr};

/// The kernel's least quota is 1 ms in each period of 100 ms.
const MILLICORES: std::ops::RangeInclusive<f64> = 10.0..=64_000.0;

/// An amount of CPU, such as `100m` or `0.5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Cpu {
    pub millicores: u32,
}

impl Cpu {
    /// Marks an amount of CPU in the JSON schema.
    pub(crate) const FORMAT: &str = "cpu";
}

impl FromStr for Cpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, factor) = text.strip_suffix('m').map_or((text, 1000.0), |number| (number, 1.0));
        match number.parse::<f64>().map(|number| (number * factor).round()) {
            Ok(millicores) if MILLICORES.contains(&millicores) => Ok(Self { millicores: millicores as u32 }),
            Ok(_) => Err(format!("`{text}` is not between 10m and 64 cores")),
            Err(_) => Err(format!("`{text}` is not an amount of CPU; write it like `100m` or `0.5`")),
        }
    }
}

impl TryFrom<String> for Cpu {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl JsonSchema for Cpu {
    fn schema_name() -> Cow<'static, str> {
        "Cpu".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"], "format": Self::FORMAT, "examples": ["100m", "0.5"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_in_cores_or_in_thousandths_and_within_what_the_kernel_takes() {
        let millicores = |text: &str| text.parse::<Cpu>().ok().map(|cpu| cpu.millicores);
        assert_eq!(["100m", "0.5", "2", "10m"].map(millicores), [100, 500, 2000, 10].map(Some));
        assert_eq!(["9m", "0", "-1", "100", "NaN", "1Gi", ""].map(millicores), [None; 7]);
    }
}
