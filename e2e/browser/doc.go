// Package browser tests the HTML report in headless Chromium.
//
// It also takes the screenshot of any report:
//
//	go test -C e2e/browser -run Screenshot -page "$PWD/gpu.html" -png "$PWD/gpu.png"
package browser
