"""What `import webdataset` finds in a worker that was spawned after `libwds.compat.install()`."""

import libwds.compat

libwds.compat.install()
