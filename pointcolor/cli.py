import sys
def main():
    from pointcolor.trainer import run
    run(sys.argv[1], sys.argv[2:])
