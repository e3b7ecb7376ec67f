//! The Unix accounts that jobs run as.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use dandori_model::OsText;
use serde::{Deserialize, Serialize};
use uzers::os::unix::UserExt;

/// A sweep of short tasks does not ask the directory for each, and a change of groups is soon followed.
const REMEMBERED: Duration = Duration::from_secs(5);
/// Linux's own limit.
const MOST_GROUPS: usize = 65_536;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: OsText,
    pub shell: OsText,
}

/// That of this process, by which the server names its first admin too.
pub fn own_account_name() -> String {
    Account::own().name
}

impl Account {
    /// In a container it may have no entry.
    fn own() -> Self {
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let entry = uzers::get_user_by_uid(uid);
        let stated = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let name = entry.as_ref().map(|entry| entry.name().into()).or_else(|| stated("USER"));
        let home = stated("HOME").or_else(|| Some(entry.as_ref()?.home_dir().into()));
        Self {
            name: name.map_or_else(|| format!("user{uid}"), |name| name.to_string_lossy().into()),
            uid,
            gid,
            groups: Vec::new(),
            home: home.map_or("/".into(), OsText::from),
            shell: entry.map_or("/bin/sh".into(), |entry| entry.shell().to_owned().into()),
        }
    }

    fn find(name: &str) -> Option<Self> {
        let (entry, text) = (uzers::get_user_by_name(name)?, CString::new(name).ok()?);
        let (gid, mut groups) = (entry.primary_group_id(), vec![0; MOST_GROUPS]);
        let mut count = MOST_GROUPS as libc::c_int;
        // SAFETY: the list has room for `count` groups.
        unsafe { libc::getgrouplist(text.as_ptr(), gid, groups.as_mut_ptr(), &mut count) };
        Some(Self {
            name: name.into(),
            uid: entry.uid(),
            gid,
            groups: groups.get(..usize::try_from(count).ok()?)?.to_vec(),
            home: entry.home_dir().to_owned().into(),
            shell: entry.shell().to_owned().into(),
        })
    }

    /// Gives up root for good. The kernel then keeps the account from tracing this process, or opening its files.
    pub fn assume(&self) -> io::Result<()> {
        const KEYCTL_JOIN_SESSION_KEYRING: libc::c_long = 1;
        let check = |code| if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        // SAFETY: the list is as long as stated, and the only other pointer is null.
        unsafe {
            check(libc::setgroups(self.groups.len(), self.groups.as_ptr()))?;
            check(libc::setresgid(self.gid, self.gid, self.gid))?;
            check(libc::setresuid(self.uid, self.uid, self.uid))?;
            // Root's session keyring would be inherited. Where this call is refused, so is any use of it.
            libc::syscall(libc::SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, 0usize);
        }
        rustix::thread::set_capabilities(
            None,
            rustix::thread::CapabilitySets {
                effective: rustix::thread::CapabilitySet::empty(),
                permitted: rustix::thread::CapabilitySet::empty(),
                inheritable: rustix::thread::CapabilitySet::empty(),
            },
        )?;
        Ok(rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?)
    }

    /// What a login on this node would set. The rest of the agent's environment may hold secrets.
    pub fn login(&self) -> Vec<OsText> {
        let variable = |name: &str, value: &[u8]| OsText([name.as_bytes(), b"=", value].concat());
        let path = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        let mut variables = vec![
            variable("HOME", &self.home.0),
            variable("LOGNAME", self.name.as_bytes()),
            variable("PATH", path.as_bytes()),
            variable("SHELL", &self.shell.0),
            variable("USER", self.name.as_bytes()),
        ];
        let is_the_nodes = |name: &str| {
            matches!(name, "DANDORI_CACHE_SIZE" | "LANG" | "LD_LIBRARY_PATH" | "TZ")
                || name.starts_with("LC_")
        };
        variables.extend(own_variables(is_the_nodes));
        variables
    }
}

/// The agent's variables that say whom to trust for the server's certificate.
pub fn authorities() -> Vec<OsText> {
    own_variables(|name| matches!(name, "SSL_CERT_DIR" | "SSL_CERT_FILE"))
}

fn own_variables(is_wanted: impl Fn(&str) -> bool) -> Vec<OsText> {
    let wanted = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&is_wanted));
    wanted.map(|(name, value)| OsText([name.as_bytes(), b"=", value.as_bytes()].concat())).collect()
}

/// Decides as whom a job runs here.
pub struct Accounts {
    own: Account,
    shares: bool,
    found: HashMap<String, (Account, Instant)>,
}

impl Accounts {
    /// Root has no need to share its own account.
    pub fn new(share: bool) -> Self {
        let own = Account::own();
        Self { shares: share && own.uid != 0, own, found: HashMap::new() }
    }

    /// For runs whose account has been settled elsewhere.
    pub fn all_as_own() -> Self {
        Self { own: Account::own(), shares: true, found: HashMap::new() }
    }

    pub fn own(&self) -> &Account {
        &self.own
    }

    /// As in `Traits::account`.
    pub fn only(&self) -> Option<String> {
        (self.own.uid != 0 && !self.shares).then(|| self.own.name.clone())
    }

    /// `None` means as the agent itself.
    pub fn guest(&mut self, name: &str) -> Result<Option<Account>, String> {
        if name == self.own.name || self.shares {
            return Ok(None);
        }
        self.found.retain(|_, (_, at)| at.elapsed() < REMEMBERED);
        if !self.found.contains_key(name) {
            self.found.extend(Account::find(name).map(|account| (name.into(), (account, Instant::now()))));
        }
        match self.found.get(name) {
            Some((account, _)) if account.uid == 0 && name != "root" => Err(format!(
                "its account {name:?} is root by another name; if that is meant, map the user to root"
            )),
            Some((account, _)) if account.uid == self.own.uid => Ok(None),
            _ if self.own.uid != 0 => Err(format!(
                "its agent runs as {:?} and not as {name:?}; start it as root, or with --share",
                self.own.name
            )),
            Some((account, _)) => Ok(Some(account.clone())),
            None => Err(format!("it has no account {name:?}; make one there, or map the user to another")),
        }
    }
}
