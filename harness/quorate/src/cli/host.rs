//! The commands that manage this machine: `lab`, `images`, `doctor` and `clean`.

use super::options::{ImagesOptions, LabCommand};
use super::{CommandResult, Status};
use crate::output::console::{Console, print, sanitize};
use crate::process::Interruption;
use crate::scenarios;
use anyhow::Result;
use quorate_lab::images::{Component, ImageSettings};
use quorate_lab::{Host, WarmLab, doctor};
use quorate_report::counted;
use quorate_spec::{KindConfig, Source};

/// Connects to Docker and runs `work`. Anything that `work` leaves unfinished is removed, even after Ctrl-C.
async fn on_host<T>(
    settings: ImageSettings,
    console: &Console,
    work: impl AsyncFnOnce(&Host) -> Result<T>,
) -> Result<T> {
    let interruption = Interruption::listen(console)?;
    let host = Host::connect(settings, console.progress()).await?;
    let outcome = interruption.run_or_cancel(work(&host)).await.flatten();
    let closed = host.close(&[]).await;
    console.finish();
    outcome.and_then(|value| closed.map(|()| value))
}

fn print_lab(lab: &WarmLab, state: &str) -> Result<()> {
    let kubeconfig = lab.kubeconfig()?;
    let kubeconfig = kubeconfig.to_string_lossy();
    print(&sanitize(&format!("{} {state}\nexport KUBECONFIG={}", lab.summary(), quorate_lab::quote(&kubeconfig))));
    Ok(())
}

pub(super) async fn lab(command: LabCommand, console: &Console) -> CommandResult {
    match command {
        LabCommand::Up { config, kubernetes, ip_family, images } => {
            let mut config = KindConfig::load(&config, &Source::command_line(), &scenarios::loader().bundle)?;
            config.set_ip_family(ip_family);
            let kubernetes = kubernetes.map(|version| Component::Node.full_version(&version));
            let start = async |host: &Host| host.lab_up(&config, kubernetes.as_deref()).await;
            let lab = on_host(images.settings(), console, start).await?;
            print_lab(&lab, "is ready")?;
        }
        LabCommand::Status => match on_host(ImageSettings::default(), console, Host::lab_status).await? {
            None => print("there is no warm lab; `quorate lab up` starts one"),
            Some((lab, None)) => print_lab(&lab, "is ready")?,
            Some((lab, Some(problem))) => {
                print_lab(&lab, &format!("is not ready: {problem}"))?;
                return Ok(Status::Inconclusive);
            }
        },
        LabCommand::Down => {
            let removed = on_host(ImageSettings::default(), console, Host::lab_down).await?;
            print(if removed { "removed the warm lab" } else { "there is no warm lab" });
        }
    }
    Ok(Status::AsExpected)
}

pub(super) async fn images(options: ImagesOptions, console: &Console) -> CommandResult {
    let all = Component::ALL.map(|component| (component, None)).to_vec();
    let wanted = if options.components.is_empty() { all } else { options.components };
    if options.list {
        for (component, _) in wanted {
            let mut versions = component.versions().join(" ");
            if !component.official_versions().is_empty() {
                versions += &format!("; official images: {}", component.official_versions().join(" "));
            }
            print(format!("{:10} default {:8} {versions}", component.name(), component.version(None)).trim_end());
        }
        return Ok(Status::AsExpected);
    }
    let prepare = async |host: &Host| {
        for (component, version) in &wanted {
            let version = version.as_deref().map(|version| component.full_version(version));
            let image = host.images.get(*component, version.as_deref()).await?;
            console.print(&sanitize(&format!("{:10} {}", component.name(), image.name)));
        }
        Ok(())
    };
    on_host(options.images.settings(), console, prepare).await?;
    Ok(Status::AsExpected)
}

pub(super) async fn doctor(settings: &ImageSettings, console: &Console) -> CommandResult {
    let findings = doctor::examine(settings, &console.progress()).await;
    let problems = findings.iter().filter(|finding| finding.outcome.is_err()).count();
    // This check needs a host that can run labs. Its failure is no problem for most scenarios.
    let power_cuts = match problems {
        0 => Some(doctor::examine_power_cuts(settings, &console.progress()).await),
        _ => None,
    };
    console.finish();
    let required = findings.into_iter().map(|finding| ("PROBLEM", finding));
    for (label, doctor::Finding { subject, outcome, fix }) in
        required.chain(power_cuts.map(|finding| ("missing", finding)))
    {
        print(&sanitize(&match outcome {
            Ok(found) => format!("ok       {subject}: {found}"),
            Err(error) => format!("{label}  {subject}: {error:#}\n    fix  {fix}"),
        }));
    }
    print(&counted(problems, "problem"));
    Ok(if problems == 0 { Status::AsExpected } else { Status::Inconclusive })
}

pub(super) async fn clean(console: &Console) -> CommandResult {
    let removed = on_host(ImageSettings::default(), console, Host::clean).await?;
    let counts = [(removed.containers, "container"), (removed.volumes, "volume"), (removed.networks, "network")];
    print(&format!("removed {}", counts.map(|(count, noun)| counted(count, noun)).join(", ")));
    Ok(Status::AsExpected)
}
