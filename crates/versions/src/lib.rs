//! One constant for each line of `versions.env`.

include!(concat!(env!("OUT_DIR"), "/pins.rs"));
