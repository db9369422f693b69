package cbuild

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// maxLinks is how many symbolic links Linux follows in one path.
const maxLinks = 40

// checkPath returns an *untrustedError if a user other than root and ourselves could
// change what an absolute path leads to. It resolves the path as the kernel does, and
// checks each folder, link and file on the way. A path that passes stays safe, since
// nobody else can alter any of those.
func checkPath(path string) error {
	at, ahead := "/", strings.Split(path, "/")
	for links := 0; len(ahead) > 0; {
		next := filepath.Join(at, ahead[0])
		ahead = ahead[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return err
		}
		if err := checkEntry(next, info); err != nil && !isAboveHome(next) {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return &fs.PathError{Op: "open", Path: path, Err: syscall.ELOOP}
		}
		target, err := os.Readlink(next)
		if err != nil {
			return err
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		ahead = append(strings.Split(target, "/"), ahead...)
	}
	return nil
}

func checkEntry(path string, info fs.FileInfo) error {
	mode, stat := info.Mode(), info.Sys().(*syscall.Stat_t)
	switch {
	case !isRootOrSelf(stat.Uid):
		return &untrustedError{path: path, fault: "belongs to " + userName(stat.Uid)}
	case mode&fs.ModeSymlink != 0:
		return nil // The permissions of a link mean nothing.
	case mode.IsDir() && mode&fs.ModeSticky != 0:
		return nil // As in /tmp, others can add entries but cannot replace ours.
	case mode&0o002 != 0:
		return &untrustedError{path, "can be written by every user", "run chmod go-w on it"}
	case mode&0o020 != 0 && !isPrivateGroup(stat.Gid):
		return &untrustedError{path, "can be written by its group", "run chmod g-w on it"}
	}
	return nil
}

// CheckBeside returns an error if a user who cannot replace the command could have
// supplied the library that lies beside it, as anybody could in /tmp.
func CheckBeside(command, library string) error {
	trusted, err := os.Stat(command)
	if err != nil {
		return err
	}
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} { // a link, and then its target
		info, err := stat(library)
		if err != nil {
			return err
		}
		if uid := owner(info); !isRootOrSelf(uid) && uid != owner(trusted) {
			return &untrustedError{path: library, fault: "belongs to " + userName(uid)}
		}
		if info.Mode().IsRegular() && info.Mode()&^trusted.Mode()&0o002 != 0 {
			return &untrustedError{path: library, fault: "can be written by every user"}
		}
	}
	return nil
}

func owner(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }

func isRootOrSelf(uid uint32) bool { return uid == 0 || int(uid) == os.Geteuid() }

func userName(uid uint32) string {
	if account, err := user.LookupId(fmt.Sprint(uid)); err == nil {
		return fmt.Sprintf("user %s (uid %d)", account.Username, uid)
	}
	return fmt.Sprintf("uid %d", uid)
}

// self is our entry in the system's list of users, or nil. Unlike user.Current, it
// never comes from the environment.
var self = sync.OnceValue(func() *user.User {
	account, _ := user.LookupId(strconv.Itoa(os.Geteuid()))
	return account
})

// isPrivateGroup reports whether a group is root's, or is named after us. Many systems
// give each user such a group, and a umask that lets it write.
func isPrivateGroup(gid uint32) bool {
	if gid == 0 {
		return true
	}
	group, err := user.LookupGroupId(fmt.Sprint(gid))
	return err == nil && self() != nil && group.Gid == self().Gid && group.Name == self().Username
}

// isAboveHome reports whether path leads to the home folder that the administrator gave
// us. Like sshd, we trust those folders: over NFS or in a user namespace, they often
// seem to belong to nobody.
func isAboveHome(path string) bool {
	if self() == nil {
		return false
	}
	resolved, _ := filepath.EvalSymlinks(self().HomeDir)
	prefix := strings.TrimSuffix(path, "/") + "/"
	return strings.HasPrefix(self().HomeDir, prefix) || strings.HasPrefix(resolved, prefix)
}
