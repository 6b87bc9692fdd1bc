from pointcolor.cli import main

raise SystemExit(main())
