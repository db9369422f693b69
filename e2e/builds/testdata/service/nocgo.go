//go:build !cgo

package main

import "fmt"

func infer() error {
	_, err := fmt.Println("the work ran")
	return err
}
