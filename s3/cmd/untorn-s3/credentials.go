package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	"gopkg.in/ini.v1"
)

// credentialsOf returns the credentials in file, which it creates if it is missing. An empty
// file name means the volume's default. The file has the format of ~/.aws/credentials, so
// that clients can read it too.
func credentialsOf(volume, file string) (accessKey, secretKey string, err error) {
	if file == "" {
		file, err = besideVolume(volume, ".credentials")
		if err != nil {
			return "", "", fmt.Errorf("name a file for the credentials with --credentials: %w", err)
		}
	}
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := createCredentials(file); err != nil {
			return "", "", fmt.Errorf("cannot create the credentials, so name another file with --credentials: %w", err)
		}
	case err != nil:
		return "", "", err
	case info.Mode().Perm()&0o007 != 0 && runtime.GOOS != "windows":
		return "", "", fmt.Errorf("every user has access to the credentials in %s: run chmod 600 on it", file)
	}
	profiles, err := ini.LoadSources(ini.LoadOptions{Insensitive: true, SpaceBeforeInlineComment: true, SkipUnrecognizableLines: true}, file)
	if err != nil {
		return "", "", fmt.Errorf("read the credentials in %s: %w", file, err)
	}
	profile := profiles.Section("default")
	accessKey, secretKey = profile.Key("aws_access_key_id").String(), profile.Key("aws_secret_access_key").String()
	if accessKey == "" || secretKey == "" {
		return "", "", fmt.Errorf("%s needs aws_access_key_id and aws_secret_access_key under [default]: add them, or delete the file to get a new pair", file)
	}
	slog.Info("clients must sign with the credentials in this file", "file", file)
	return accessKey, secretKey, nil
}

// besideVolume returns the volume's path with a suffix. Nothing lasts beside a block device,
// so a device's files go into the user's configuration folder.
func besideVolume(volume, suffix string) (string, error) {
	if info, err := os.Stat(volume); err != nil || info.Mode()&fs.ModeDevice == 0 {
		return volume + suffix, nil // A missing volume will be a file.
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "untorn-s3")
	return filepath.Join(dir, filepath.Base(volume)+suffix), os.MkdirAll(dir, 0o700)
}

func newCredentials() (accessKey, secretKey string) {
	return rand.Text()[:20], (rand.Text() + rand.Text())[:40]
}

func writeCredentials(w io.Writer, accessKey, secretKey string) error {
	_, err := fmt.Fprintf(w, "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", accessKey, secretKey)
	return err
}

// createCredentials writes a new pair under a temporary name first, so that a crash cannot leave half a file.
func createCredentials(file string) error {
	temporary, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".*") // Its mode is 0600.
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name()) //nolint:errcheck // it is gone after the rename
	accessKey, secretKey := newCredentials()
	if err := errors.Join(writeCredentials(temporary, accessKey, secretKey), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), file); err != nil || runtime.GOOS == "windows" {
		return err // Windows cannot sync a folder.
	}
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
