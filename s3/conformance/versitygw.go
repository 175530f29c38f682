//go:build ignore

// This program runs versitygw's suite against the server that the script "run" has started.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/versity/versitygw/tests/integration"
)

func main() {
	endpoint := os.Getenv("SERVER_ENDPOINT")
	if endpoint == "" {
		log.Fatal("use the script s3/conformance/run")
	}
	state := integration.NewTestState(context.Background(), integration.NewS3Conf(
		integration.WithEndpoint("http://"+endpoint), integration.WithRegion("us-east-1"),
		integration.WithAccess(os.Getenv("ACCESS_KEY")), integration.WithSecret(os.Getenv("SECRET_KEY")),
	), false)
	integration.TestFullFlow(state)
	state.Wait()
	fmt.Println("the suite has ended")
}
