package manual

import "os"

var fullFile, mondayFile *os.File
