use anyhow::Result;
use clap::ValueEnum;
use keelson_settings::{self as settings, Settings};

#[derive(Clone, Copy, ValueEnum)]
pub enum Service {
    Operator,
    Manager,
    Terraformer,
    Ansibler,
    KubeEleven,
    Kuber,
}

impl Service {
    pub async fn serve(self) -> Result<()> {
        match self {
            Self::Operator => keelson_operator::serve(Settings::from_environment()?).await,
            Self::Manager => keelson_manager::serve(Settings::from_environment()?).await,
            Self::Terraformer => keelson_terraformer::serve(Settings::from_environment()?).await,
            Self::Ansibler => keelson_ansibler::serve(Settings::from_environment()?).await,
            Self::KubeEleven => keelson_kube_eleven::serve(Settings::from_environment()?).await,
            Self::Kuber => keelson_kuber::serve(Settings::from_environment()?).await,
        }
    }

    pub async fn probe(self) -> Result<()> {
        let telemetry = match self {
            Self::Operator => settings::Operator::from_environment()?.telemetry,
            Self::Manager => settings::Manager::from_environment()?.telemetry,
            Self::Terraformer => settings::Terraformer::from_environment()?.worker.telemetry,
            Self::Ansibler => settings::Ansibler::from_environment()?.worker.telemetry,
            Self::KubeEleven => settings::KubeEleven::from_environment()?.worker.telemetry,
            Self::Kuber => settings::Kuber::from_environment()?.worker.telemetry,
        };
        keelson_telemetry::probe(&telemetry).await
    }
}
