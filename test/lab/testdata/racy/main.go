// Command racy has a data race, and then waits to be killed.
package main

import (
	"fmt"
	"sync"
	"time"
)

func main() {
	count := 0
	var writers sync.WaitGroup
	for range 2 {
		writers.Go(func() {
			for range 1000 {
				count++
			}
		})
	}
	writers.Wait()
	fmt.Println("counted", count)
	time.Sleep(time.Hour)
}
