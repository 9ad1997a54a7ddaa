//! The library's errors, findings and warnings as messages that say which option or command would help.

use crate::blob::pieces::Disagreement;
use crate::model::error::{Error, InvalidOption};
use crate::model::finding::Finding;
use crate::model::hint::Hint;
use crate::model::image_choice::ImageChoice;
use crate::model::mount_error::MountError;
use crate::model::obstacle::{Conflict, Obstacle};
use crate::model::path::Escaped;
use crate::model::remote_error::RemoteError;
use crate::model::trouble::is_caused_by;
use crate::model::url::{bucket_and_key, is_url};
use crate::model::warning::{Warning, WarningCode};
use std::io::ErrorKind;

const WITHOUT_FUSE: &str = "check, ls, cat, diff, restore and pack work without FUSE";
const IF_EXCLUDED: &str = "If tar was told to exclude what is lacking, give the same --exclude";
const ROLL_BACK: &str = "--delete rolls it back in place";

/// The sentence for `hint`.
pub fn hint(hint: &Hint) -> String {
    match hint {
        Hint::Salvage => "--salvage serves the sound members".into(),
        Hint::SalvageUnterminated => "if it is whole, or for the members that are there, use --salvage".into(),
        Hint::SalvageCheckpoint => "--salvage serves the files that the later checkpoints hold".into(),
        Hint::IgnoreZeros => "--ignore-zeros reads on, and --salvage serves the members before the marker".into(),
        Hint::ValidateInFull => "--validate full opens it without an index, and `tarview index` makes a new one".into(),
        Hint::DecompressFirst => "decompress it with its own tool and pipe that in".into(),
        Hint::PipeThrough(command) => format!("pipe it through `{command}`, and give - as the archive"),
        Hint::JoinParts(next) => format!(
            "it is the first part of a split archive, with {} next: \
             pipe all of them through `cat`, and give - as the archive",
            Escaped(next)
        ),
        Hint::FinishDownload => "the file ends in zeros, as where a download or a copy stopped".into(),
        Hint::RaiseMemberQuota => "raise the quota with --max-members".into(),
        Hint::RaiseSizeQuota => "raise the quota with --max-size".into(),
        Hint::OpenFullDump => format!("open the full dump, and give each later one with --layer. {IF_EXCLUDED}"),
        Hint::GiveEveryDump => format!("give every dump since the full one with --layer, in order. {IF_EXCLUDED}"),
        Hint::OpenAsPlainTree => "leave out --image to open it as it is".into(),
        Hint::MatchAtAnyDepth(glob) => {
            format!("a `*` stays within one directory, and '{}' matches at any depth", Escaped(glob))
        }
        Hint::LookInOnlyDirectory { directory, path } => {
            let directory = Escaped(directory);
            format!("everything is in the directory {directory}, so give {}, or --from {directory}", Escaped(path))
        }
        Hint::PreserveXattrs => "see --preserve xattrs".into(),
        Hint::PreserveSparse => "see --preserve sparse".into(),
        Hint::PreserveSpecials => "--preserve specials restores it".into(),
        Hint::KeepOutsideLinks => "--preserve links or --outside-links keep creates it".into(),
        Hint::RollBack => "--delete spares it".into(),
        Hint::Force => "--force restores it".into(),
        Hint::ForceBoth => "--force restores both".into(),
    }
}

/// The sentence for a hint as the end of a message, or nothing if there is no hint.
pub fn hint_suffix(optional: Option<&Hint>) -> String {
    optional.map(|given| format!("; {}", hint(given))).unwrap_or_default()
}

/// The end of a message that suggests a `root`, or nothing if there is none to suggest.
pub fn root_suffix(root: Option<&[u8]>) -> String {
    root.map(|root| format!("; --root {} would resolve absolute links", Escaped(root))).unwrap_or_default()
}

/// The place and the cause of `finding`, and what would remove that cause.
pub fn for_finding(finding: &Finding) -> String {
    format!("{finding}{}", hint_suffix(finding.hint.as_deref()))
}

/// What `warning` says, without its path, and what would have avoided it.
pub fn for_warning(warning: &Warning) -> String {
    format!("{}{}", warning.message, hint_suffix(warning.hint.as_ref()))
}

/// The whole message for `error`.
pub fn for_error(error: &Error) -> String {
    let advice = match error {
        Error::Refused { archive, first, others } => return for_refusal(archive, first, *others),
        Error::InvalidOption(InvalidOption::LevelWithoutCompression) => {
            ": name the output .tar.gz or .tar.zst, or use --compress".into()
        }
        Error::Io { error, .. } if is_caused_by::<Disagreement>(error) => {
            "; --validate full --no-cache reads the archive as it is now".into()
        }
        Error::Io { path, .. } => error.remote().map(|cause| for_remote_error(cause, path)).unwrap_or_default(),
        Error::NoIndex(_) => {
            "; `tarview index` makes one. With --delete, --replace or a signed URL, name it with --index".into()
        }
        Error::OutputIsNoIndex(_) => "; the archive comes first, and then the index to write".into(),
        Error::InputTooLong(_) => "; raise it with --max-size".into(),
        Error::ImageNotChosen { choices, .. } => format!("; the choices are: {}", list_images(choices)),
        Error::NoMatch(_) => "; `tarview ls` lists them".into(),
        Error::NearMatch { hint, .. } => hint_suffix(Some(hint)),
        Error::StrippedAway(_) => "; --from takes it as the top, in place of --strip-components".into(),
        Error::AmbiguousPath { .. } => {
            "; in place of --strip-components, use --from to take one directory as the top".into()
        }
        Error::BrokenLink { suggested_root, .. } => root_suffix(suggested_root.as_deref()),
        Error::CannotCompare(finding) | Error::PackTooLarge(finding) => hint_suffix(finding.hint.as_deref()),
        Error::CannotPackLink { suggested_root, .. } => {
            let root = root_suffix(suggested_root.as_deref());
            format!("; --outside-links skip leaves it out{root}. Nothing was written")
        }
        Error::NotStrict(finding) => return format!("{finding}, which --strict refuses. Nothing was written"),
        Error::SourceChanged(_) => "; pack again when the source is quiet, or --exclude it".into(),
        Error::TornMember(_) => ". Nothing was written".into(),
        Error::BaseNotBeside(base) if is_url(base) => ", or an s3:// object under the same prefix".into(),
        Error::OutputIsBase(_) => "; give the output another name".into(),
        Error::CheckpointAsLayer(_) => "; open it without --layer, or `tarview consolidate` it first".into(),
        Error::OutputIsTerminal => "; name a file, or redirect the output".into(),
        Error::DestinationIsFile(_) => "; paths to restore come after it".into(),
        Error::DestinationIsDirectory(_) => {
            ", since --from names a file; give the path that the file is to have".into()
        }
        Error::NameTaken { conflict, .. } => format!("; {}. Nothing was changed", for_conflict(*conflict)),
        Error::CannotRestoreLink { .. } => ". Nothing was changed".into(),
        Error::CannotReplace { obstacle, .. } | Error::CannotRollBack { obstacle, .. } => {
            format!("{}. Nothing was changed", for_obstacle(obstacle))
        }
        Error::Mount(error) => for_mount_error(error),
        _ => String::new(),
    };
    format!("{error}{advice}")
}

/// What to do about `error`, which is about the URL or the member `path`.
fn for_remote_error(error: &RemoteError, path: &[u8]) -> String {
    let is_in_bucket = bucket_and_key(path).is_some();
    match error {
        RemoteError::Denied { had_credentials: false, .. } if is_in_bucket => {
            "; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into()
        }
        RemoteError::Denied { had_credentials: false, .. } => "; give them with --header, or in ~/.netrc".into(),
        RemoteError::WrongRegion { right, .. } => {
            format!("; set AWS_REGION{}", right.as_ref().map(|right| format!("={right}")).unwrap_or_default())
        }
        RemoteError::BadCertificate(_) if is_in_bucket => "; AWS_CA_BUNDLE names a file of authorities to trust".into(),
        RemoteError::BadCertificate(_) => "; SSL_CERT_FILE names a file of authorities to trust".into(),
        RemoteError::Failing(_) => "; --network-timeout gives it longer".into(),
        RemoteError::PartsLeft { .. } => "; `aws s3api abort-multipart-upload` removes them".into(),
        _ => String::new(),
    }
}

fn for_refusal(archive: &[u8], first: &Finding, others: u64) -> String {
    let more = if others == 0 { String::new() } else { format!(" (and {others} more, which `tarview check` lists)") };
    format!("{}: {}{more}{}", Escaped(archive), for_finding(first), hint_suffix(first.code.hint().as_ref()))
}

fn list_images(choices: &[ImageChoice]) -> String {
    let as_options = |choice: &ImageChoice| {
        let tag = Escaped(choice.tag.as_deref().unwrap_or_default().as_bytes());
        let platform = Escaped(choice.platform.as_deref().unwrap_or_default().as_bytes());
        format!("--tag {tag} --platform {platform}")
    };
    if choices.is_empty() { "none".into() } else { choices.iter().map(as_options).collect::<Vec<_>>().join(", ") }
}

/// How to get past a name in the destination that is taken.
pub fn for_conflict(conflict: Conflict) -> &'static str {
    match conflict {
        Conflict::Exists => "use --overwrite or --skip-existing",
        Conflict::DirectoryWithEntries | Conflict::NotADirectory => "remove it first",
    }
}

fn for_obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::PartialSnapshot => "; with paths or exclusions, use --delete".into(),
        Obstacle::IncompleteDump(finding) => hint_suffix(finding.hint.as_deref()),
        Obstacle::FoundIndex => "; name that index with --index, or use --validate full".into(),
        Obstacle::EmptySnapshot => "; --force does that".into(),
        Obstacle::LooksLikeSubdirectory(dir) => format!("; give --from {}, or else --force", Escaped(dir)),
        Obstacle::Salvaged | Obstacle::IsSource => String::new(),
        Obstacle::HoldsSource(_)
        | Obstacle::IsMountPoint
        | Obstacle::HoldsMountPoint(_)
        | Obstacle::IsSubvolume
        | Obstacle::HoldsSubvolume(_)
        | Obstacle::CannotSwap(_)
        | Obstacle::CannotKeepAttributes(_) => format!("; {ROLL_BACK}"),
        Obstacle::WouldDiffer(warning) => {
            let skipping = if warning.code == WarningCode::OutsideLink { ", and skip leaves it out" } else { "" };
            format!("{}{skipping}", hint_suffix(warning.hint.as_ref()))
        }
    }
}

fn for_mount_error(error: &MountError) -> String {
    match error {
        MountError::NoDevice(cause) if cause.kind() == ErrorKind::PermissionDenied => format!(
            "; it should have mode 666, which the fuse3 package gives it, \
             and a container needs `--device /dev/fuse`. {WITHOUT_FUSE}"
        ),
        MountError::NoDevice(_) => format!(
            "; install fuse3 and run `modprobe fuse`, \
             or give the container `--device /dev/fuse --cap-add SYS_ADMIN`. {WITHOUT_FUSE}"
        ),
        MountError::NoFusermount => format!("; install the fuse3 package. {WITHOUT_FUSE}"),
        MountError::NotPermitted(_) => format!("; a container needs `--cap-add SYS_ADMIN`. {WITHOUT_FUSE}"),
        MountError::AllowOtherDenied => {
            "; for --allow-other, root can add the line user_allow_other to /etc/fuse.conf".into()
        }
        MountError::AclsUnsupported => "; leave out --allow-other".into(),
        MountError::NosymfollowUnsupported => {
            ", and --links exact needs it. For a byte-exact copy, use `tarview restore --preserve links`".into()
        }
        MountError::NotEmpty(_) => "; name an empty or a new one".into(),
        MountError::AlreadyMounted(_) => "; `tarview unmount` removes it".into(),
        MountError::DeadMount(_) => "; `tarview prune` clears it".into(),
        MountError::ForeignMount(_) => "; name another directory".into(),
        MountError::NoFreeName => "; name one".into(),
        MountError::NotMounted(_) => "; `tarview mounts` lists them".into(),
        MountError::Covered(_) => "; unmount that first".into(),
        MountError::Busy(_) => "; leave or close what uses it, or detach it with --lazy".into(),
        MountError::FusermountFailed(_) | MountError::Vanished => String::new(),
    }
}
