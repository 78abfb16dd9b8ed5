//! A JSON or YAML document pruned, while it is parsed, to the keys that we read anywhere. One pass
//! serves any kind, in any key order, and what we do not read (CPU flags, images, Secret data, an
//! Agent's URLs) is never kept.
//!
//! Typed structs would reject a whole object for one field of the wrong type; it must still be able
//! to hold a CSR.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::allow_list::find_allowed_key;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum PrunedValue {
    #[default]
    Null,
    Bool(bool),
    Number(i64),
    /// A number that no parsed field can represent.
    OtherNumber,
    Text(String),
    List(Vec<PrunedValue>),
    Map(Vec<(&'static str, PrunedValue)>),
}

impl PrunedValue {
    /// Whether the value under `key` survives pruning.
    pub fn retains_key(key: &str) -> bool {
        find_allowed_key(key).is_some()
    }

    /// The value under a key, unless it is null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        debug_assert!(find_allowed_key(key).is_some(), "{key} is pruned");
        let Self::Map(entries) = self else {
            return None;
        };
        entries
            .iter()
            .find(|(entry_key, _)| *entry_key == key)
            .map(|(_, value)| value)
            .filter(|value| **value != Self::Null)
    }

    /// The value at a dotted path.
    pub fn get_path(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    pub fn get_text(&self, path: &str) -> Option<&str> {
        self.get_path(path)?.as_str()
    }

    pub fn get_number(&self, path: &str) -> Option<i64> {
        self.get_path(path)?.as_number()
    }

    pub fn as_number(&self) -> Option<i64> {
        if let Self::Number(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    /// The `items` of a list object.
    pub fn get_items(&self) -> &[Self] {
        if let Some(Self::List(items)) = self.get("items") {
            items
        } else {
            &[]
        }
    }
}

/// Keeps the ID of a bootstrap token, `ID.SECRET`. Any other value may be a secret as a whole, such
/// as a Secret's `data.token`, so it becomes a constant that is no ID.
fn reduce_token(token: &PrunedValue) -> PrunedValue {
    if *token == PrunedValue::Null || token.as_str() == Some("") {
        return PrunedValue::Null;
    }
    let is_id = |id: &&str| {
        id.len() == 6
            && id
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    let id = token
        .as_str()
        .and_then(|text| text.split_once('.'))
        .map(|(id, _)| id)
        .filter(is_id);
    id.map_or(PrunedValue::Bool(false), |id| PrunedValue::Text(id.into()))
}

struct AllowedKey(Option<&'static str>);

impl<'de> Deserialize<'de> for AllowedKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct KeyVisitor;
        impl Visitor<'_> for KeyVisitor {
            type Value = AllowedKey;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a key")
            }

            fn visit_str<E>(self, key: &str) -> Result<AllowedKey, E> {
                Ok(AllowedKey(find_allowed_key(key)))
            }
        }
        deserializer.deserialize_identifier(KeyVisitor)
    }
}

impl<'de> Deserialize<'de> for PrunedValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PruningVisitor)
    }
}

struct PruningVisitor;

impl<'de> Visitor<'de> for PruningVisitor {
    type Value = PrunedValue;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<PrunedValue, E> {
        Ok(PrunedValue::Null)
    }

    fn visit_none<E>(self) -> Result<PrunedValue, E> {
        Ok(PrunedValue::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<PrunedValue, E> {
        Ok(PrunedValue::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<PrunedValue, E> {
        Ok(PrunedValue::Number(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<PrunedValue, E> {
        Ok(value
            .try_into()
            .map_or(PrunedValue::OtherNumber, PrunedValue::Number))
    }

    fn visit_f64<E>(self, _: f64) -> Result<PrunedValue, E> {
        Ok(PrunedValue::OtherNumber)
    }

    fn visit_str<E>(self, value: &str) -> Result<PrunedValue, E> {
        Ok(PrunedValue::Text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<PrunedValue, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(PrunedValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<PrunedValue, A::Error> {
        let mut entries = Vec::new();
        while let Some(AllowedKey(key)) = map.next_key()? {
            match key {
                // Readers disagree on which of the two counts.
                Some(key) if entries.iter().any(|(entry_key, _)| *entry_key == key) => {
                    return Err(serde::de::Error::duplicate_field(key));
                }
                Some(key @ ("token" | "tlsBootstrapToken")) => {
                    entries.push((key, reduce_token(&map.next_value()?)));
                }
                Some(key) => entries.push((key, map.next_value()?)),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(PrunedValue::Map(entries))
    }
}
