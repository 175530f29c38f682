package contract

import "fmt"

func warnings(f Facts) (list []string) {
	if f.Saved {
		return []string{"saved output cannot show the drive's health, whether a cache is switched off, " +
			"or what lies above the drive; check the volume's path on the machine itself"}
	}
	for _, gap := range flushGaps(f) {
		list = appendNew(list, "sync mode is unsafe too: "+gap.cause)
	}
	f.Device.walk(func(d Device, _ int) {
		if d.Drive != nil && d.Drive.logOutOfReach() {
			list = appendNew(list, fmt.Sprintf("a failed power-loss backup in %s would go unnoticed (%v); %s",
				d.Name, d.Drive.HealthErr, askAgain(d.Drive.HealthErr)))
		}
		if d.Backing != nil && d.Kind == Opaque {
			if backing := judgeFile("", *d.Backing); backing.status != Met {
				list = appendNew(list, fmt.Sprintf("do not assume cache for real data on %s: behind it, %s", d.Name, backing.evidence))
			}
		}
	})
	return list
}
