package contract

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/nvmeid"
)

// judgeHealth looks at every drive, also those under layers that hide the other
// clauses, since no assumption may hide a failed backup.
func judgeHealth(f Facts) finding {
	if f.Saved {
		return found(Unknown, "Identify output does not include the SMART log")
	}
	var findings []finding
	f.Device.walk(func(d Device, _ int) {
		switch {
		case d.Drive != nil:
			findings = append(findings, driveHealth(d))
		case d.Kind == Unseen && len(d.Members) == 0:
			findings = append(findings, found(NotRead, "no SMART log was read, as %s", d.phrase()))
		}
	})
	if len(findings) == 0 {
		return found(Met, "nothing reports a failure, as there is no NVMe health log to read")
	}
	return worst(findings...)
}

const replaceDrive = "back up the volume now, and replace the drive"

func driveHealth(d Device) finding {
	h := d.Drive.Health
	switch {
	case d.Drive.logOutOfReach():
		return found(NotRead, "the SMART log of %s was not read (%v)", d.Name, d.Drive.HealthErr)
	case d.Drive.keepsNoLog():
		return found(Met, "nothing reports a failure, as %s is a network volume that keeps no SMART log", d.Name)
	case h == nil:
		return found(Unknown, "%s did not give its SMART log (%v)", d.Name, d.Drive.HealthErr)
	case h.BackupFailed():
		return found(NotMet, "%s reports that its power-loss backup has failed", d.Name).fix(replaceDrive)
	case h.ReadOnly():
		return found(NotMet, "%s reports that its media is read-only", d.Name).fix(replaceDrive)
	}
	capacitor := ""
	if ocp := d.Drive.OCP; ocp != nil && ocp.CapacitorHealth != 0xFFFF {
		capacitor = fmt.Sprintf(", capacitor health %d%%", ocp.CapacitorHealth)
	}
	return found(Met, "%s reports no failed backup and writable media (%d unsafe shutdowns%s)", d.Name, h.UnsafeShutdowns, capacitor)
}

// logOutOfReach is the one exception to "unknown is no": this process may not
// ask for the log. A drive that is asked and fails to answer gets no such grace.
func (d *Drive) logOutOfReach() bool {
	return d.Health == nil && outOfReach(d.HealthErr)
}

// keepsNoLog reports whether a blank SMART log comes from an EBS volume. That has
// no backup of its own to report on, so it stands as a virtio disk does.
func (d *Drive) keepsNoLog() bool {
	return errors.Is(d.HealthErr, nvmeid.ErrBadPage) && d.Controller != nil &&
		d.Controller.VID == nvmeid.VendorAWS && d.Controller.MN == "Amazon Elastic Block Store"
}
