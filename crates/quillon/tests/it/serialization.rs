use std::collections::BTreeMap;

use quillon::{Durable, DurableError, DurableType, Encoded};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Plain(f64),
    Maybe { value: Option<f32> },
    Deep(u128, BTreeMap<String, Vec<(u8, f64)>>),
}

impl Durable for Shape {
    const NAME: &'static str = "test.Shape";
    const VERSION: u32 = 2;
}

#[test]
fn floats_come_back_exactly_or_are_refused() {
    let shapes = |x: f64| {
        let deep = Shape::Deep(u128::MAX, [("k".into(), vec![(1, x)])].into());
        [
            Shape::Plain(x),
            Shape::Maybe {
                value: Some(x as f32),
            },
            deep,
        ]
    };
    for shape in [0.1 + 0.2, 5e-324, 2.638_344_616_030_823e-256]
        .into_iter()
        .flat_map(shapes)
    {
        assert_eq!(Encoded::new(&shape).unwrap().decode(), Ok(shape));
    }
    for shape in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY]
        .into_iter()
        .flat_map(shapes)
    {
        assert!(
            Encoded::new(&shape)
                .unwrap_err()
                .to_string()
                .contains("cannot hold the float")
        );
    }
}

#[test]
fn another_name_or_version_is_refused() {
    for (name, version, cause) in [
        ("test.Other", 2, "not a"),
        (Shape::NAME, 1, "no upgrade"),
        (Shape::NAME, 3, "newer build"),
    ] {
        let error = Encoded::json(name, version, r#"{"Plain":1}"#)
            .decode::<Shape>()
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn the_size_limit_is_exact() {
    let encode = |limit| DurableType::of::<Shape>().encode(&Shape::Plain(1.0), limit);
    assert_eq!(encode(13).unwrap().bytes, br#"{"Plain":1.0}"#);
    assert!(matches!(
        encode(12),
        Err(DurableError::TooLarge { limit: 12, .. })
    ));
}

#[test]
fn a_panic_in_serde_code_is_an_error() {
    struct Bomb;
    impl Serialize for Bomb {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            panic!("serialize")
        }
    }
    impl<'de> Deserialize<'de> for Bomb {
        fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("deserialize")
        }
    }
    impl Durable for Bomb {
        const NAME: &'static str = "test.Bomb";
    }
    assert!(
        Encoded::new(&Bomb)
            .unwrap_err()
            .to_string()
            .contains("panicked")
    );
    assert!(
        Encoded::json(Bomb::NAME, 1, "0")
            .decode::<Bomb>()
            .err()
            .unwrap()
            .to_string()
            .contains("panicked")
    );
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Compact(String);

impl Durable for Compact {
    const NAME: &'static str = "test.Compact";
    const VERSION: u32 = 2;
    const CODEC: quillon::Codec = quillon::Codec::Bincode;
}

#[cfg(feature = "bincode")]
#[test]
fn bincode_decodes_only_its_own_version_and_whole() {
    let stored = Encoded::new(&Compact("abc".into())).unwrap();
    assert_eq!(stored.decode(), Ok(Compact("abc".into())));
    let with = |version, bytes: &[u8]| {
        Encoded {
            version,
            bytes: bytes.into(),
            ..stored.clone()
        }
        .decode::<Compact>()
    };
    assert!(
        with(1, &stored.bytes)
            .unwrap_err()
            .to_string()
            .contains("only the current version")
    );
    assert!(
        with(2, b"\x01ab")
            .unwrap_err()
            .to_string()
            .contains("left over")
    );
    assert!(
        with(2, b"\xfd\xff\xff\xff\xff\xff\xff\xff\x0f").is_err(),
        "a huge length must not be allocated"
    );
}

#[cfg(not(feature = "bincode"))]
#[test]
fn bincode_without_its_feature_is_refused_at_registration() {
    assert!(
        quillon::Registry::new()
            .register::<Compact>()
            .unwrap_err()
            .to_string()
            .contains("`bincode` feature")
    );
}
