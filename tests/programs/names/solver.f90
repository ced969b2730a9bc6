module solver
contains
  subroutine relax(grid)
    real :: grid(200000)
    !$omp parallel do
    do i = 1, size(grid)
      grid(i) = sin(grid(i)) + 1
    end do
  end subroutine
end module

program main
  use solver
  real :: grid(200000) = 2, used = 0
  do while (used < 0.1)
    call relax(grid)
    call cpu_time(used)
  end do
  print *, grid(1)
end program
