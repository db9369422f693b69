package main

import "testing"

// e2e/install has pip install a whole wheel.
func TestPythonVersion(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.3":                             "1.2.3",
		"v1.2.3-rc.1":                        "1.2.3rc1",
		"1.0.0-Beta2":                        "1.0.0b2",
		"v0.0.0-20260101000000-0123456789ab": "0.0.0.dev20260101000000+0123456789ab",
		"v1.2.3-mine+build.5":                "1.2.3.dev0+mine.build.5",
		"nightly":                            "0.dev0+nightly",
	} {
		if got := pythonVersion(version); got != want {
			t.Errorf("%s gives %s, want %s", version, got, want)
		}
	}
}
